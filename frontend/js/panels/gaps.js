/** What cannot be observed, so that missing evidence does not pass for good news. */

import { h, render } from "../ui/dom.js";
import { card, prose } from "../ui/parts.js";

/** @returns {import("../pages/scene.js").Panel} */
export function gapsPanel() {
  const list = h("ul");
  const element = card("Not observed", { name: "gaps" }, list);
  return {
    element,
    update({ run: { gaps } }) {
      element.hidden = gaps.length === 0;
      render(list, ...gaps.map((gap) => h("li", {}, prose(gap))));
    },
  };
}
