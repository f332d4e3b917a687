/** Runs as rows, trouble first. */

import { runLink } from "../ui/address.js";
import { deadline } from "../ui/deadline.js";
import { h } from "../ui/dom.js";
import { ago, count, duration, moment, rate, runTime } from "../ui/format.js";
import { runLook } from "../ui/looks.js";
import { badge, prose, sparkline } from "../ui/parts.js";

/** @import { Run } from "../api/types.js" */

/**
 * An ended run counts for as long as its alert fires; after that it is history.
 * @param {Run} run
 */
export function needsAttention(run) {
  if (run.ended_at) return run.alert?.state === "firing";
  return ["critical", "warning"].includes(runLook(run).tone);
}

/** @param {Run[]} runs */
export function runSections(runs) {
  const newest = runs.toSorted((a, b) => Date.parse(b.started_at) - Date.parse(a.started_at));
  const troubled = newest.filter(needsAttention).sort((a, b) => urgency(b) - urgency(a));
  const calm = newest.filter((run) => !needsAttention(run));
  return [
    section("Needs attention", troubled),
    section(
      "Running",
      calm.filter((run) => !run.ended_at),
    ),
    section(
      "Ended",
      calm.filter((run) => run.ended_at),
    ),
  ];
}

/**
 * A blocked run still holds its GPUs, so it comes before one that has failed.
 * @param {Run} run
 */
function urgency(run) {
  return ["failed", "blocked"].indexOf(run.state);
}

/**
 * @param {string} title
 * @param {Run[]} runs
 */
function section(title, runs) {
  if (runs.length === 0) return null;
  return h(
    "section",
    { "data-key": title, "aria-label": title },
    h("h2", {}, title, h("span", { class: "tally" }, count(runs.length))),
    h("ul", { class: "card" }, runs.map(row)),
  );
}

/** @param {Run} run */
function row(run) {
  const look = runLook(run);
  const due = deadline(run);
  const pace = rate(run);
  const reached = run.step > 0 ? `step ${count(run.step)}` : `batch ${count(run.batches)}`;
  return h(
    "li",
    {
      class: "run-row",
      "data-key": run.id,
      "data-tone": look.tone,
      "data-urgent": needsAttention(run),
    },
    badge(look),
    h(
      "div",
      { class: "run-story" },
      h("a", { href: runLink(run.id) }, run.job),
      h("small", {}, `${count(run.world_size)} ${run.world_size === 1 ? "rank" : "ranks"}`),
      h("p", {}, prose(run.alert?.summary ?? run.status)),
    ),
    h(
      "div",
      { class: "run-due" },
      due && [h("small", {}, due.label), due.leftS > 0 && duration(due.leftS)],
    ),
    sparkline(run.trend),
    h(
      "div",
      { class: "run-fact" },
      reached,
      h("small", {}, pace.unit && `${pace.value} ${pace.unit}`),
    ),
    h(
      "div",
      { class: "run-fact", title: `Started ${moment(run.started_at)}` },
      runTime(run),
      h(
        "small",
        {},
        run.ended_at ? `ended ${ago(run.ended_at)}` : `since ${moment(run.started_at)}`,
      ),
    ),
  );
}
