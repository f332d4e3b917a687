/** Follows a job: shows its newest run, and moves on when it is launched again. */

import { getRuns } from "../api/rest.js";
import { changeView, setting } from "../ui/address.js";
import { h } from "../ui/dom.js";
import { notice } from "../ui/parts.js";
import { setupSteps } from "../ui/setup.js";
import { showConnected, showDisconnected, showInTab, showTrail } from "../ui/shell.js";
import { openRun } from "./run.js";

const POLL_MS = 2000;

/**
 * @param {HTMLElement} page
 * @param {string} job
 * @param {AbortSignal} signal
 */
export async function openJob(page, job, signal) {
  /** @type {{id: string, closer: AbortController} | undefined} */
  let shown;
  showTrail(job);

  while (!signal.aborted) {
    const answer = await getRuns({ job, limit: 1 }).catch(() => undefined);
    const newest = answer?.runs[0];
    // Someone who is studying a run's past has pinned it, and is not taken elsewhere.
    if (newest && newest.id !== shown?.id && !setting("run")) {
      if (shown) changeView({ page: undefined });
      shown?.closer.abort();
      shown = { id: newest.id, closer: new AbortController() };
      openRun(page, shown.id, AbortSignal.any([signal, shown.closer.signal]));
    } else if (!shown) {
      if (answer) showWaiting(page, job, answer.problem);
      else showDisconnected();
    }
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  }
}

/**
 * @param {HTMLElement} page
 * @param {string} job
 * @param {string | null} [problem]
 */
function showWaiting(page, job, problem) {
  showConnected(problem);
  showInTab(`Waiting for ${job}`, "idle");
  if (page.querySelector(".notice")) return;
  const lead = h("p", {}, "This page opens the job as soon as its first rank reports.");
  page.replaceChildren(notice(`Waiting for ${job}`, lead, setupSteps(job)));
}
