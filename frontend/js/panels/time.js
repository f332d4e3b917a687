/** Where the run's time went, and the change that would gain most. */

import { partsOf, shareBar } from "../charts/share-bar.js";
import { h, render } from "../ui/dom.js";
import { card, prose } from "../ui/parts.js";

/** @returns {import("../pages/scene.js").Panel} */
export function timePanel() {
  const body = h("div", { class: "card-body" });
  const element = card("Where the time went", { name: "time" }, body);
  return {
    element,
    update({ run: { time }, evidence }) {
      element.hidden = !time || evidence !== undefined;
      if (!time) return;
      render(
        body,
        shareBar(partsOf(time)),
        time.advice && h("p", { class: "gain" }, prose(time.advice)),
        time.caveat && h("p", { class: "footnote" }, time.caveat),
      );
    },
  };
}
