/** Sets of ranks, written as "0-2,4-7". */

import { viewLink } from "./address.js";
import { h } from "./dom.js";

const MOST_SPANS_IN_A_NAME = 3;

/** @param {string} written */
export function parseRanks(written) {
  const ranks = [];
  for (const [first, last] of spansOf(written)) {
    for (let rank = first; rank <= last; rank += 1) ranks.push(rank);
  }
  return ranks;
}

/**
 * @param {string} written
 * @param {number} rank
 */
export function hasRank(written, rank) {
  return spansOf(written).some(([first, last]) => first <= rank && rank <= last);
}

/** @param {string} written */
export function countRanks(written) {
  return spansOf(written).reduce((sum, [first, last]) => sum + last - first + 1, 0);
}

/**
 * Ranks as a user typed them; undefined unless they are few enough, and all in the world.
 * @param {string} typed
 * @param {number} worldSize
 * @param {number} most
 */
export function readRanks(typed, worldSize, most) {
  const written = typed
    .replace(/\s*-\s*/g, "-")
    .split(/[\s,]+/)
    .filter(Boolean)
    .join(",");
  if (!/^(\d+(-\d+)?(,|$))*$/.test(written)) return undefined;
  const fit = spansOf(written).every(([first, last]) => first <= last && last < worldSize);
  return fit && countRanks(written) <= most ? parseRanks(written) : undefined;
}

/** @param {Iterable<number>} ranks */
export function writeRanks(ranks) {
  const members = new Set(ranks);
  const firsts = [...members].filter((rank) => !members.has(rank - 1)).sort((a, b) => a - b);
  const spans = firsts.map((first) => {
    let last = first;
    while (members.has(last + 1)) last += 1;
    return last === first ? `${first}` : `${first}-${last}`;
  });
  return spans.join(",");
}

/**
 * "rank 3", "ranks 0-2,4", or "57 ranks" where the list would be too long for a label.
 * @param {string | number[]} ranks
 */
export function nameRanks(ranks) {
  const written = typeof ranks === "string" ? ranks : writeRanks(ranks);
  const size = countRanks(written);
  if (spansOf(written).length > MOST_SPANS_IN_A_NAME || written.length > 12) {
    return `${size.toLocaleString("en-US")} ranks`;
  }
  return `${size === 1 ? "rank" : "ranks"} ${written}`;
}

/**
 * The ranks' name. That of a single rank opens it.
 * @param {string} written
 */
export function ranksLabel(written) {
  if (countRanks(written) === 1) {
    return viewLink({ rank: written }, { class: "ranks-label" }, nameRanks(written));
  }
  return h("span", { class: "ranks-label", title: written.slice(0, 400) }, nameRanks(written));
}

/**
 * @param {string} written
 * @returns {[number, number][]}
 */
function spansOf(written) {
  if (!written) return [];
  return written.split(",").map((span) => {
    const [first = 0, last = first] = span.split("-").map(Number);
    return [first, last];
  });
}
