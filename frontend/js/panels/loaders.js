/** Each loop's loaders as bars on one scale, so that a short one looks short. */

import { blames } from "../pages/scene.js";
import { h, render, svg } from "../ui/dom.js";
import { count, counted, fileAndLine } from "../ui/format.js";
import { card, fold } from "../ui/parts.js";
import { ranksLabel } from "../ui/ranksets.js";

/** @import { Loader } from "../api/types.js" */
/** @import { Panel, Scene } from "../pages/scene.js" */

/** @returns {Panel} */
export function loadersPanel() {
  const body = h("div", { class: "card-body", tabindex: 0 });
  const element = card("Loaders", { name: "loaders" }, body);
  return {
    element,
    update(scene) {
      const { loaders } = scene.picture;
      const nothing = "No loader seen. A DataLoader appears by itself; track() adds any other.";
      fold(element, loaders.length === 0 && nothing);
      render(body, loaderBars(loaders, scene));
    },
  };
}

/**
 * @param {Loader[]} loaders
 * @param {Scene} scene
 */
export function loaderBars(loaders, scene) {
  const numbers = [...new Set(loaders.map(({ loader }) => loader))];
  return numbers.map((number) => {
    const rows = loaders.filter(({ loader }) => loader === number);
    const longest = Math.max(1, ...rows.map(extent));
    const endless = rows.some(({ length, state }) => length === null && state === "open");
    const { name, dataset, location, role } = /** @type {Loader} */ (rows[0]);
    return h(
      "div",
      { class: "loop", "data-key": number },
      h(
        "h3",
        {},
        (name !== role && name) || dataset || "Loader",
        role && h("span", { class: "role" }, role),
        location && h("small", {}, fileAndLine(location)),
      ),
      rows.map((row) => bar(row, longest, endless, scene)),
    );
  });
}

/**
 * A stream is as long as it has turned out to be so far.
 * @param {Loader} row
 */
function extent({ length, position, state }) {
  return state === "exhausted" ? position : Math.max(length ?? 0, position);
}

/**
 * @param {Loader} row
 * @param {number} longest
 * @param {boolean} endless Some stream of this loop has not yet shown how long it is.
 * @param {Scene} scene
 */
function bar(row, longest, endless, scene) {
  const known = row.length !== null || row.state === "exhausted";
  const shortBy = known ? longest - extent(row) : 0;
  const blamed = shortBy > 0 && blames(scene, row.ranks);
  const share = (/** @type {number} */ batches) => `${((100 * batches) / longest).toFixed(2)}%`;
  const facts = [
    `epoch ${row.epoch}`,
    row.state === "exhausted" ? "ended" : `at batch ${count(row.position)}`,
    row.state === "abandoned" && "left early",
    row.size !== null && counted(row.size, "sample"),
    row.evened && "evened out",
  ];
  return h(
    "div",
    { class: "loader-row", "data-key": row.ranks, "data-tone": blamed ? scene.tone : "idle" },
    ranksLabel(row.ranks),
    h(
      "p",
      {},
      known
        ? [h("b", {}, count(extent(row))), extent(row) === 1 ? " batch" : " batches"]
        : "no length",
    ),
    svg(
      "svg",
      { "aria-hidden": "true" },
      shortBy > 0 &&
        svg("rect", { class: "lack", x: share(extent(row)), y: 1, width: share(shortBy) }),
      svg("rect", { class: "whole", width: share(extent(row)) }),
      svg("rect", { class: "drawn", width: share(row.position) }),
    ),
    h("small", {}, facts.filter(Boolean).join(" · ")),
    shortBy > 0 && h("em", {}, `${endless ? "at least " : ""}${count(shortBy)} fewer`),
  );
}
