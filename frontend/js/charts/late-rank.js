/** Which rank the others waited for, and when, in agreement with the verdict and the zoom. */

import { moment, percent } from "../ui/format.js";
import { hasRank, ranksLabel } from "../ui/ranksets.js";

/** @import { Lateness, LatenessRow } from "../api/types.js" */
/** @import { Scene } from "../pages/scene.js" */
/** @import { Child } from "../ui/dom.js" */
/** @typedef {{row: LatenessRow, first: number, last: number, excess: number}} Stretch */

/** Below this share of the time, lateness is jitter. */
const NOTABLE = 0.1;
/** A stretch must stand out by this many whole cells. */
const LEAST_CELLS = 1.5;
/** History is this much behind the verdict. */
const LAG_MS = 3000;

/**
 * @param {Lateness} lateness
 * @param {Scene} scene
 * @param {string | undefined} until The end of the zoom.
 * @returns {{rank?: number, sentence: Child}}
 */
export function lateRank({ times, rows }, { alert, run, culprits }, until) {
  const [firstMs = 0, lastMs = 0] = [times[0], until ?? times.at(-1)].map((x) =>
    Date.parse(x ?? ""),
  );
  const endMs = until ? lastMs : lastMs + LAG_MS;
  const isInView = (/** @type {string} */ since) =>
    Date.parse(since) <= endMs && !(Date.parse(alert?.resolved_at ?? "") < firstMs);
  const [culprit] = culprits;
  if (alert?.blocks_since && alert.waiting_ranks && isInView(alert.blocks_since)) {
    const since = moment(alert.blocks_since);
    if (culprit === undefined)
      return { sentence: `From ${since} all waited, and for no one rank.` };
    const verb = alert.resolved_at || run.ended_at ? "waited" : "have waited";
    const who = ranksLabel(alert.culprit_ranks);
    return { rank: culprit, sentence: [`The others ${verb} for `, who, ` since ${since}.`] };
  }
  const blamed = alert?.kind === "straggler" && isInView(alert.fired_at) ? [...culprits] : [];
  const usual = times.map((_, index) => median(rows.map(({ shares }) => shares[index] ?? 0)));
  const own = (/** @type {LatenessRow} */ row) => blamed.find((rank) => hasRank(row.ranks, rank));
  const [worst] = rows
    .filter((row) => blamed.length === 0 || own(row) !== undefined)
    .map((row) => worstStretch(row, blamed.length > 0 ? [] : usual))
    .sort((a, b) => b.excess - a.excess);
  if (!worst || worst.excess <= (blamed.length > 0 ? 0 : LEAST_CELLS)) {
    return { sentence: "No rank stands out in this stretch." };
  }
  const rank = own(worst.row) ?? worst.row.worst;
  const shares = worst.row.shares.slice(worst.first, worst.last + 1);
  const share = percent(shares.reduce((sum, each) => sum + each) / shares.length);
  const [from, to] = [times[Math.max(0, worst.first - 1)], times[worst.last]].map((x) =>
    moment(x ?? ""),
  );
  const when = ` for ${share} of the time from ${from} to ${to}.`;
  return { rank, sentence: ["The others waited for ", ranksLabel(String(rank)), when] };
}

/**
 * The cells in a row that together exceed the usual by most.
 * @param {LatenessRow} row
 * @param {number[]} usual
 * @returns {Stretch}
 */
function worstStretch(row, usual) {
  let worst = { row, first: 0, last: 0, excess: 0 };
  let [first, excess] = [0, 0];
  row.shares.forEach((share, last) => {
    if (excess <= 0) [first, excess] = [last, 0];
    excess += share - NOTABLE - 1.5 * (usual[last] ?? 0);
    if (excess > worst.excess) worst = { row, first, last, excess };
  });
  return worst;
}

/** @param {number[]} values Of two, the lower. */
function median(values) {
  return values.sort((a, b) => a - b)[(values.length - 1) >> 1] ?? 0;
}
