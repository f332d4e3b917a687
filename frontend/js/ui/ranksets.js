/** Sets of ranks, written as "0-2,4-7". */

/** @param {string} written */
export function parseRanks(written) {
  if (!written) return [];
  return written.split(",").flatMap((span) => {
    const [first = 0, last = first] = span.split("-").map(Number);
    return Array.from({ length: last - first + 1 }, (_, offset) => first + offset);
  });
}

/**
 * "rank 3", "ranks 0-2,4", or "57 ranks" where the list would be too long for a label.
 * @param {number[]} ranks
 */
export function nameRanks(ranks) {
  const members = new Set(ranks);
  const firsts = ranks.filter((rank) => !members.has(rank - 1)).sort((a, b) => a - b);
  const spans = firsts.map((first) => {
    let last = first;
    while (members.has(last + 1)) last += 1;
    return last === first ? `${first}` : `${first}-${last}`;
  });
  if (spans.length > 3) return `${ranks.length} ranks`;
  return `${ranks.length === 1 ? "rank" : "ranks"} ${spans.join(",")}`;
}
