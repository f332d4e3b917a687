/** The table of ranks, trouble first, a page at a time. */

import { refresher } from "../api/refresher.js";
import { getRanks } from "../api/rest.js";
import { h, render } from "../ui/dom.js";
import { count, fileAndLine, NOTHING } from "../ui/format.js";
import { RANK_LOOKS } from "../ui/looks.js";
import { badge, button, card, meter, prose } from "../ui/parts.js";
import { parseRanks } from "../ui/ranksets.js";

/** @import { Rank, RankState, RunDetail } from "../api/types.js" */
/** @import { Child } from "../ui/dom.js" */

const PAGE_SIZE = 32;

/** @type {{title: string, kind: string, cell: (rank: Rank, longest: number) => Child}[]} */
const COLUMNS = [
  { title: "Rank", kind: "rank", cell: identity },
  { title: "State", kind: "state", cell: (rank) => badge(RANK_LOOKS[rank.state]) },
  { title: "Doing", kind: "doing", cell: (rank) => prose(rank.status) },
  { title: "At", kind: "place", cell: place },
  { title: "Loader", kind: "loader", cell: loader },
  { title: "Epoch", kind: "number", cell: (rank) => count(rank.epoch) },
  { title: "Steps", kind: "number", cell: (rank) => count(rank.steps) },
  { title: "Collectives", kind: "number", cell: (rank) => count(rank.collectives) },
  { title: "Host", kind: "host", cell: (rank) => rank.host ?? NOTHING },
];

/**
 * @param {RunDetail} run
 * @param {AbortSignal} signal
 * @returns {import("../pages/run.js").Panel}
 */
export function ranksPanel(run, signal) {
  let offset = 0;
  let total = 0;
  let settled = false;

  const census = h("p", { class: "census" });
  const failure = h("p", { class: "failure" });
  const body = h("tbody");
  const span = h("span");
  const previous = button("Previous", () => turn(-PAGE_SIZE));
  const next = button("Next", () => turn(PAGE_SIZE));
  const pager = h("footer", { class: "pager", hidden: true }, span, previous, next);
  const titles = COLUMNS.map(({ title, kind }) => h("th", { class: kind, scope: "col" }, title));
  const table = h("table", {}, h("thead", {}, h("tr", {}, titles)), body);

  const refresh = refresher(
    async () => {
      const from = offset;
      const page = await getRanks(run.id, { limit: PAGE_SIZE, offset: from, order: "trouble" });
      const longest = Math.max(1, ...page.ranks.map((rank) => rank.length ?? rank.position ?? 0));
      total = page.total;
      render(body, ...page.ranks.map((rank) => row(rank, longest, run.alert?.severity)));
      render(span, `${count(from + 1)}–${count(from + page.ranks.length)} of ${count(total)}`);
      render(failure);
      pager.hidden = total <= PAGE_SIZE;
      previous.disabled = from === 0;
      next.disabled = page.next_offset === null;
    },
    (error) => render(failure, `Could not load the ranks: ${error.message}.`),
    signal,
  );

  /** @param {number} by */
  function turn(by) {
    if (offset + by < 0 || offset + by >= total) return;
    offset += by;
    refresh();
  }

  const scroller = h("div", { class: "scroller", tabindex: 0 }, table);
  return {
    element: card("Ranks", { name: "ranks", controls: census }, failure, scroller, pager),
    update(latest) {
      const changed = !settled || latest.alert?.id !== run.alert?.id;
      run = latest;
      settled = run.ended_at !== null;
      render(census, tallies(run));
      if (changed) refresh();
    },
  };
}

/** @param {RunDetail} run */
function tallies({ picture }) {
  return Object.entries(RANK_LOOKS).map(([state, look]) => {
    const { length } = parseRanks(picture.states[/** @type {RankState} */ (state)] ?? "");
    return length > 0 && badge({ ...look, label: `${count(length)} ${state}` });
  });
}

/**
 * @param {Rank} rank
 * @param {number} longest Loaders share one scale, so that a short one looks short.
 * @param {string} [severity]
 */
function row(rank, longest, severity = "critical") {
  return h(
    "tr",
    {
      "data-key": rank.rank,
      "data-culprit": rank.culprit,
      "data-tone": rank.culprit ? severity : "idle",
    },
    COLUMNS.map(({ kind, cell }) => h("td", { class: kind }, cell(rank, longest))),
  );
}

/** @param {Rank} rank */
function identity(rank) {
  return [String(rank.rank), rank.culprit && h("span", { class: "tag" }, "culprit")];
}

/** @param {Rank} rank */
function place({ location }) {
  if (!location) return NOTHING;
  const title = `${location.file}:${location.line} in ${location.function}\n${location.code}`;
  return h("span", { title: title.trim() }, fileAndLine(location));
}

/**
 * @param {Rank} rank
 * @param {number} longest
 */
function loader({ position, length, exhausted }, longest) {
  if (position === null) return NOTHING;
  return [
    meter(position / longest),
    length === null ? count(position) : `${count(position)} / ${count(length)}`,
    exhausted && h("strong", {}, "ended"),
  ];
}
