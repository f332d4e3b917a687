/** Long host names, cut where they are alike and not where they differ. */

const MOST_LETTERS = 24;

/**
 * @param {string[]} names
 * @returns {(name: string) => string}
 */
export function hostShortener(names) {
  const split = (/** @type {string} */ name) => name.split(/(?=[-._])/);
  const [first = [], ...others] = [...new Set(names.filter(Boolean))].map(split);
  /** @param {(index: number) => number} place */
  const shared = (place) =>
    first.findIndex((_, index) =>
      others.some((each) => each.at(place(index)) !== first.at(place(index))),
    );
  const [before, after] = [shared((index) => index), shared((index) => -1 - index)];
  return (name) => {
    if (name.length <= MOST_LETTERS) return name;
    const parts = split(name);
    const own = before < 0 ? name : parts.slice(before, parts.length - after).join("");
    const kept = own.length > MOST_LETTERS ? `${own.slice(0, 11)}…${own.slice(-12)}` : own;
    return kept ? `${before > 0 ? "…" : ""}${kept}${after > 0 ? "…" : ""}` : name;
  };
}
