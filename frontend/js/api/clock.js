/** The server's time. A countdown on the browser's own clock could be minutes off. */

import { saved } from "./saved.js";

let offsetMs = 0;

/** @param {string} serverNow */
export function setClock(serverNow) {
  const measuredMs = Date.parse(serverNow) - Date.now();
  // Following every wobble of the network would make countdowns stutter.
  if (Math.abs(measuredMs - offsetMs) > 750) offsetMs = measuredMs;
}

/** @param {string} time */
export function secondsUntil(time) {
  const nowMs = saved ? Date.parse(saved.at) : Date.now() + offsetMs;
  return (Date.parse(time) - nowMs) / 1000;
}

/** @param {string} time */
export function secondsSince(time) {
  return Math.max(0, -secondsUntil(time));
}

/**
 * @param {string} earlier
 * @param {string} later
 */
export function secondsBetween(earlier, later) {
  return (Date.parse(later) - Date.parse(earlier)) / 1000;
}
