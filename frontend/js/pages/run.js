/** One run: a grid of panels, most important first, all fed by one subscription. */

import { subscribe } from "../api/feed.js";
import { ApiError, getRun } from "../api/rest.js";
import { alertsPanel } from "../panels/alerts.js";
import { figuresPanel } from "../panels/figures.js";
import { gapsPanel } from "../panels/gaps.js";
import { headingPanel } from "../panels/heading.js";
import { progressPanel } from "../panels/progress.js";
import { ranksPanel } from "../panels/ranks.js";
import { verdictPanel } from "../panels/verdict.js";
import { h } from "../ui/dom.js";
import { runLook } from "../ui/looks.js";
import { notice } from "../ui/parts.js";
import { showConnected, showDisconnected, showInTab, showTrail } from "../ui/shell.js";

/** @import { Feed, RunDetail } from "../api/types.js" */

/**
 * @typedef {object} Panel
 * @property {HTMLElement} element
 * @property {(run: RunDetail) => void} update Called with each message of the feed.
 * @property {(run: RunDetail) => void} [tick] Called between messages, for running clocks.
 */

/** @type {((run: RunDetail, signal: AbortSignal) => Panel)[]} */
const PANELS = [
  headingPanel,
  verdictPanel,
  figuresPanel,
  progressPanel,
  alertsPanel,
  ranksPanel,
  gapsPanel,
];
const TICK_MS = 250;
const RETRY_MS = 2000;

/**
 * @param {HTMLElement} page
 * @param {string} id
 * @param {AbortSignal} signal Closes the page.
 */
export async function openRun(page, id, signal) {
  while (!signal.aborted) {
    const answer = await getRun(id).catch((/** @type {Error} */ error) => error);
    if (signal.aborted) return;
    if (!(answer instanceof Error)) return follow(page, answer, signal);
    if (answer instanceof ApiError && answer.status === 404) return showUnknown(page, id);
    showDisconnected();
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
}

/**
 * @param {HTMLElement} page
 * @param {RunDetail} run
 * @param {AbortSignal} outer
 */
function follow(page, run, outer) {
  const closer = new AbortController();
  const signal = AbortSignal.any([outer, closer.signal]);
  const panels = PANELS.map((create) => create(run, signal));
  page.replaceChildren(h("div", { class: "panels" }, ...panels.map((panel) => panel.element)));
  showTrail(run.job);

  function update() {
    const look = runLook(run);
    showInTab(`${look.label}: ${run.job}`, look.tone);
    for (const panel of panels) panel.update(run);
  }

  /** @param {Feed} feed */
  function onFeed(feed) {
    showConnected(feed.problem);
    run = feed.run ?? run;
    update();
  }

  function onUnknown() {
    closer.abort();
    showUnknown(page, run.id);
  }

  const ticker = setInterval(() => {
    for (const panel of panels) panel.tick?.(run);
  }, TICK_MS);
  signal.addEventListener("abort", () => clearInterval(ticker));
  update();
  subscribe({ run: run.id, job: run.job }, { onFeed, onUnknown, onLost: showDisconnected }, signal);
}

/**
 * @param {HTMLElement} page
 * @param {string} id
 */
function showUnknown(page, id) {
  showConnected();
  showInTab("No such run", "idle");
  page.replaceChildren(
    notice(
      "No such run",
      h("p", {}, "This server has no run ", h("code", {}, id), "."),
      h("a", { href: "./" }, "See all runs"),
    ),
  );
}
