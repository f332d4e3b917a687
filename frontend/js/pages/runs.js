/** The list of runs: history from the REST API, overlaid with the live feed. */

import { subscribe } from "../api/feed.js";
import { refresher } from "../api/refresher.js";
import { getRuns } from "../api/rest.js";
import { needsAttention, runSections } from "../panels/run-list.js";
import { h, render } from "../ui/dom.js";
import { runLook } from "../ui/looks.js";
import { button, notice } from "../ui/parts.js";
import { setupSteps } from "../ui/setup.js";
import { showConnected, showDisconnected, showInTab } from "../ui/shell.js";

/** @import { Feed, Run } from "../api/types.js" */

const PAGE_SIZE = 50;

/**
 * @param {HTMLElement} page
 * @param {AbortSignal} signal
 */
export function openRuns(page, signal) {
  /** @type {Run[] | undefined} */
  let live;
  /** @type {Run[] | undefined} */
  let stored;
  let pages = 1;
  let connected = false;

  const sections = h("div", { class: "run-sections" });
  const failure = h("p", { class: "failure" });
  const older = button("Show older runs", () => {
    pages += 1;
    refreshStored();
  });
  older.hidden = true;
  const list = h(
    "div",
    { class: "runs", hidden: true },
    h("h1", {}, "Runs"),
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
      const runs = [];
      /** @type {number | null} */
      let offset = 0;
      for (let loaded = 0; loaded < pages && offset !== null; loaded += 1) {
        const answer = await getRuns({ limit: PAGE_SIZE, offset });
        runs.push(...answer.runs);
        offset = answer.next_offset;
      }
      stored = runs;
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
    list.hidden = runs.length === 0;
    welcome.hidden = !list.hidden;
    render(sections, runSections(runs));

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

  subscribe({}, { onFeed, onLost }, signal);
}
