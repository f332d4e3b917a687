import { h } from "./dom.js";
import { prose } from "./parts.js";

/** @import { AlertBrief, Location } from "../api/types.js" */

/**
 * An alert's why, where and next.
 * @param {AlertBrief} alert
 */
export function explanation({ why, location, related, next }) {
  return h(
    "dl",
    { class: "explanation" },
    why && [h("dt", {}, "Why"), h("dd", {}, prose(why))],
    location && [h("dt", {}, "Where"), h("dd", {}, source(location))],
    related.flatMap((line) => [h("dt", {}, line.label), h("dd", {}, source(line))]),
    next && [h("dt", {}, "Next"), h("dd", { class: "next" }, prose(next))],
  );
}

/** @param {Location} location */
export function source(location) {
  const folders = location.file.split(/(?<=[\\/])/);
  const name = folders.pop();
  const folder = (folders.length > 4 ? ["…/", ...folders.slice(-2)] : folders).join("");
  return h(
    "div",
    { class: "source" },
    h(
      "p",
      { title: location.file },
      folder,
      h("strong", {}, `${name}:${location.line}`),
      ` in ${location.function}`,
    ),
    location.code && h("pre", { "data-line": location.line }, location.code),
  );
}
