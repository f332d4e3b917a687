/** What a run's panels show: the present, or the evidence of the alert that the URL names. */

import { secondsSince } from "../api/clock.js";
import { refresher } from "../api/refresher.js";
import { h, render } from "../ui/dom.js";
import { parseRanks, writeRanks } from "../ui/ranksets.js";

/** @import { Alert, AlertBrief, Evidence, Picture, RunDetail } from "../api/types.js" */

/**
 * @typedef {object} Scene
 * @property {RunDetail} run Always the present.
 * @property {AlertBrief | null} alert The chosen alert, else the run's worst.
 * @property {Evidence | undefined} evidence Only while an alert is chosen.
 * @property {Picture} picture
 * @property {Set<number>} culprits
 * @property {"critical" | "warning"} tone That of the culprits.
 * @property {boolean} live Its clocks are running.
 */

/**
 * @typedef {object} Panel
 * @property {HTMLElement} element
 * @property {(scene: Scene) => void} update Called when the feed or the URL brings news.
 * @property {(scene: Scene) => void} [tick] Called in between, for running clocks.
 */

/** A run's last history is written a little after it has ended. */
const SETTLING_S = 10;
/** The feed's messages are about a second apart, and one that is early must not be skipped. */
const SLACK_MS = 300;

/**
 * @param {RunDetail} run
 * @param {Alert} [chosen]
 * @returns {Scene}
 */
export function sceneOf(run, chosen) {
  const alert = chosen
    ? {
        ...chosen,
        culprit_ranks: writeRanks(chosen.culprits),
        waiting_ranks: writeRanks(chosen.waiting),
      }
    : run.alert;
  return {
    run,
    alert,
    evidence: chosen?.evidence,
    picture: chosen?.evidence ?? run.picture,
    culprits: new Set(parseRanks(alert?.culprit_ranks ?? "")),
    tone: alert?.severity ?? "critical",
    live: !chosen && !run.ended_at,
  };
}

/**
 * The moment that the page shows, from which all of its ages count.
 * @param {Scene} scene
 */
export function shownAt({ run, evidence }) {
  return evidence?.at ?? run.ended_at ?? run.picture.at;
}

/**
 * Whether all of these ranks are to blame.
 * @param {Scene} scene
 * @param {string} written
 */
export function blames({ culprits }, written) {
  return culprits.size > 0 && written !== "" && parseRanks(written).every((r) => culprits.has(r));
}

/**
 * For a panel that needs more than the feed carries: loads at once when the verdict or the panel's
 * own settings change, and otherwise at its own pace for as long as there can be news.
 *
 * @param {string} what For the message that a failure leaves.
 * @param {() => Promise<void>} load
 * @param {AbortSignal} signal
 */
export function pacedLoader(what, load, signal) {
  const failure = h("p", { class: "failure" });
  const refresh = refresher(
    () => load().then(() => render(failure)),
    (error) => render(failure, `Could not load ${what}: ${error.message}.`),
    signal,
  );
  let loadedFor = "";
  let loadedAtMs = 0;

  /**
   * @param {Scene} scene
   * @param {number} everyS
   * @param {unknown[]} settings
   */
  function follow({ run, alert, evidence }, everyS, ...settings) {
    const { state, quiet, ended_at } = run;
    const subject = evidence?.at ?? [state, quiet];
    const stamp = JSON.stringify([subject, alert?.id, alert?.culprit_ranks, settings]);
    const changing = !ended_at || secondsSince(ended_at) < SETTLING_S;
    const due = changing && performance.now() - loadedAtMs > 1000 * everyS - SLACK_MS;
    if (stamp === loadedFor && !due) return;
    loadedFor = stamp;
    loadedAtMs = performance.now();
    refresh();
  }

  return { failure, refresh, follow };
}
