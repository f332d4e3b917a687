/**
 * Sorts a run's lines into the few strands that a reader can tell apart. In a synchronous job all
 * lines coincide, so a strand is the ranks that share a role and end at about the same height.
 */

import { setting } from "../ui/address.js";
import { count } from "../ui/format.js";
import { nameRanks, readRanks } from "../ui/ranksets.js";

/** @import { Progress, Series } from "../api/types.js" */
/** @import { Scene } from "../pages/scene.js" */

/**
 * @typedef {object} Strand
 * @property {string} color A token of tokens.css.
 * @property {boolean} standsOut
 * @property {Progress["lines"]} lines
 * @property {Series} values Those of its first line.
 * @property {string} name
 * @property {string} note
 */

/** A gap to the median below this is only the moment at which the ranks were sampled. */
const JITTER = 2;
const VISIBLE_SHARE = 0.03;
const SAMPLED_EVERY_MS = 1000;
/** More picks than there are colours are one strand. */
export const PICK_COLORS = ["pick", "pick-2", "pick-3", "pick-4"];
export const MOST_PICKS = 16;

/** @param {Scene} scene */
export function pickedRanks({ run }) {
  return readRanks(setting("pick") ?? "", run.world_size, MOST_PICKS) ?? [];
}

/**
 * @param {Progress} progress
 * @param {Scene} scene
 * @returns {Strand[]} The quiet ones first, so that the others are drawn over them.
 */
export function strands(progress, scene) {
  const { culprits, alert, tone } = scene;
  const picks = pickedRanks(scene);
  const median = lastValue(progress.median);
  const gap = Math.max(JITTER, VISIBLE_SHARE * (median - (progress.median.find(isNumber) ?? 0)));
  /** @type {Record<"pack" | "ahead" | "behind" | "pick" | "culprit", Progress["lines"]>} */
  const roles = { pack: [], ahead: [], behind: [], pick: [], culprit: [] };
  for (const line of progress.lines.filter(({ values }) => values.some(isNumber))) {
    const value = lastValue(line.values);
    if (culprits.has(line.rank)) roles.culprit.push(line);
    else if (picks.includes(line.rank)) roles.pick.push(line);
    else if (value > median + gap) roles.ahead.push(line);
    else if (value < median - gap) roles.behind.push(line);
    else roles.pack.push(line);
  }

  const pack = strand(roles.pack, "line");
  const culprit = strand(roles.culprit, tone);
  const endedMs = Date.parse(alert?.blocks_since ?? "") - SAMPLED_EVERY_MS;
  const isPastIt = Date.parse(progress.times.at(-1) ?? "") >= endedMs;
  if (alert?.kind === "rank_exhausted" && isPastIt) culprit.note = `${culprit.note} · out of data`;
  // Only some of many culprits have a line.
  if (roles.culprit.length > 0) culprit.name = nameRanks([...culprits]);
  const picked = roles.pick.length > PICK_COLORS.length ? [roles.pick] : roles.pick.map((l) => [l]);
  if (progress.banded) {
    Object.assign(pack, { name: "median rank", values: progress.median, note: count(median) });
  }
  const all = [
    pack,
    strand(roles.ahead, "line"),
    strand(roles.behind, "info"),
    ...picked.map((lines, index) => strand(lines, PICK_COLORS[index] ?? "pick")),
    culprit,
  ];
  return all.filter(({ values }) => values.some(isNumber));
}

/** @param {Series} values */
export function lastValue(values) {
  return values.findLast(isNumber) ?? 0;
}

/** @param {number | null} value */
export function isNumber(value) {
  return value !== null;
}

/**
 * @param {Progress["lines"]} lines
 * @param {Strand["color"]} color
 * @returns {Strand}
 */
function strand(lines, color) {
  const ends = lines.map(({ values }) => lastValue(values));
  const [low, high] = [Math.min(...ends), Math.max(...ends)];
  return {
    color,
    standsOut: color !== "line",
    lines,
    values: lines[0]?.values ?? [],
    name: nameRanks(lines.map(({ rank }) => rank)),
    note: low === high ? count(low) : `${count(low)}–${count(high)}`,
  };
}
