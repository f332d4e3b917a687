import { secondsUntil } from "../api/clock.js";

/** @import { Run } from "../api/types.js" */

/**
 * What a live run's alert counts down to: the timeout of the waiting ranks, or a forecast's hang.
 * @param {Run} run
 * @param {string} [since] When the wait began, if that is known.
 */
export function deadline({ alert, ended_at }, since) {
  if (alert?.state !== "firing" || ended_at) return undefined;
  const at = alert.timeout_at ?? alert.expected_at;
  if (!at) return undefined;
  const leftS = Math.max(0, secondsUntil(at));
  const wholeS = (Date.parse(at) - Date.parse(since ?? alert.fired_at)) / 1000;
  const [ahead, due] = alert.timeout_at
    ? ["Times out in", "Timeout reached"]
    : ["Hang expected in", "Hang expected now"];
  return { at, leftS, label: leftS > 0 ? ahead : due, shareLeft: wholeS > 0 ? leftS / wholeS : 0 };
}
