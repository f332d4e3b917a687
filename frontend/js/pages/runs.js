/** The list of runs: history from the REST API, overlaid with the live feed. */

import { subscribe } from "../api/feed.js";
import { refresher } from "../api/refresher.js";
import { getRuns } from "../api/rest.js";
import { needsAttention, runSections } from "../panels/run-list.js";
import { changeView, chosen, onViewChange, setting } from "../ui/address.js";
import { h, render } from "../ui/dom.js";
import { runLook } from "../ui/looks.js";
import { blank, button, choice, notice } from "../ui/parts.js";
import { setupSteps } from "../ui/setup.js";
import { showConnected, showDisconnected, showInTab } from "../ui/shell.js";

/** @import { Feed, Run } from "../api/types.js" */

const PAGE_SIZE = 50;

/** @type {[string, string][]} */
const FILTERS = [
  ["", "All"],
  ["running", "Running"],
  ["blocked", "Blocked"],
  ["failed", "Failed"],
  ["finished", "Finished"],
  ["stopped", "Stopped"],
];

/** The search and the states that the URL asks for. */
function wanted() {
  const state = chosen("state", FILTERS);
  const states = state === "running" ? ["starting", state] : state ? [state] : [];
  return { search: setting("search")?.trim() ?? "", state: states };
}

/**
 * The server's own test, for the runs that come from the feed.
 * @param {Run} run
 */
function matches({ job, id, state }) {
  const { search, state: states } = wanted();
  const named = job.toLowerCase().includes(search.toLowerCase()) || id.startsWith(search);
  return named && (states.length === 0 || states.includes(state));
}

/**
 * @param {HTMLElement} page
 * @param {AbortSignal} signal
 */
export function openRuns(page, signal) {
  /** @type {Run[] | undefined} */
  let live;
  /** @type {Run[] | undefined} */
  let stored;
  /** The server has no runs at all, as opposed to none that match. */
  let none = false;
  let pages = 1;
  let connected = false;

  const sections = h("div", { class: "run-sections" });
  const failure = h("p", { class: "failure" });
  const older = button("Show older runs", () => {
    pages += 1;
    refreshStored();
  });
  older.hidden = true;
  const label = "Search by job or run id";
  const search = h("input", { type: "search", placeholder: label, "aria-label": label });
  search.value = setting("search") ?? "";
  search.addEventListener("input", () => changeView({ search: search.value }));
  const filters = choice("State", FILTERS, (state) => changeView({ state }));
  const list = h(
    "div",
    { class: "runs", hidden: true },
    h("header", {}, h("h1", {}, "Runs"), search, filters.element),
    sections,
    failure,
    older,
  );
  const welcome = notice(
    "No runs yet",
    h("p", {}, "A job appears here a second after it starts."),
    setupSteps(),
    h("p", {}, "No job at hand? ", h("code", {}, "rankwatch demo"), " starts one that goes wrong."),
  );
  welcome.hidden = true;
  page.replaceChildren(list, welcome);

  const refreshStored = refresher(
    async () => {
      const query = wanted();
      const runs = [];
      /** @type {number | null} */
      let offset = 0;
      for (let loaded = 0; loaded < pages && offset !== null; loaded += 1) {
        const answer = await getRuns({ ...query, limit: PAGE_SIZE, offset });
        runs.push(...answer.runs);
        offset = answer.next_offset;
      }
      stored = runs;
      none = runs.length === 0 && !query.search && query.state.length === 0;
      older.hidden = offset === null;
      render(failure);
      draw();
    },
    (error) => {
      render(failure, `Could not load earlier runs: ${error.message}.`);
      list.hidden = false;
    },
    signal,
  );

  function draw() {
    const byId = new Map([...(stored ?? []), ...(live ?? [])].map((run) => [run.id, run]));
    const runs = [...byId.values()];
    if (!stored && runs.length === 0) return;
    const shown = runs.filter(matches);
    list.hidden = none && runs.length === 0;
    welcome.hidden = !list.hidden;
    filters.show(chosen("state", FILTERS) ?? "");
    render(sections, shown.length > 0 ? runSections(shown) : blank("No run matches."));

    const tones = runs.filter(needsAttention).map((run) => runLook(run).tone);
    if (tones.length === 0) showInTab("Runs", "idle");
    else showInTab(`(${tones.length}) Runs`, tones.includes("critical") ? "critical" : "warning");
  }

  /** @param {Feed} feed */
  function onFeed(feed) {
    const ids = new Set(feed.runs?.map((run) => run.id));
    // From now on a run that has left the feed is shown from history, which must be fresh.
    if (!connected || live?.some((run) => !ids.has(run.id))) refreshStored();
    connected = true;
    live = feed.runs ?? [];
    showConnected(feed.problem);
    draw();
  }

  function onLost() {
    // A proxy may pass requests and refuse sockets; history is still worth showing.
    if (!stored) refreshStored();
    connected = false;
    showDisconnected();
  }

  function onView() {
    pages = 1;
    refreshStored();
    draw();
  }

  onViewChange(onView, signal);
  subscribe({}, { onFeed, onLost }, signal);
}
