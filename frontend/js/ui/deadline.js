import { secondsBetween, secondsUntil } from "../api/clock.js";

/** @import { AlertBrief, Run } from "../api/types.js" */

/**
 * What a firing alert counts down to: the timeout of the waiting ranks, or what it forecasts.
 * @param {AlertBrief | null} alert
 * @param {Run} run
 */
export function deadline(alert, run) {
  if (alert?.state !== "firing" || run.ended_at) return undefined;
  const at = alert.timeout_at ?? alert.expected_at;
  if (!at) return undefined;
  const leftS = Math.max(0, secondsUntil(at));
  const wholeS = secondsBetween(alert.blocks_since ?? alert.fired_at, at);
  const forecast = alert.kind === "memory_low" ? "Limit expected" : "Hang expected";
  const [ahead, due] = alert.timeout_at
    ? ["Times out in", "Timeout reached"]
    : [`${forecast} in`, `${forecast} now`];
  return { at, leftS, label: leftS > 0 ? ahead : due, shareLeft: wholeS > 0 ? leftS / wholeS : 0 };
}
