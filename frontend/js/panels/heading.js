/** Which run this is. */

import { runLink } from "../ui/address.js";
import { h, render } from "../ui/dom.js";
import { moment } from "../ui/format.js";
import { runLook } from "../ui/looks.js";
import { badge } from "../ui/parts.js";

/** @returns {import("../pages/run.js").Panel} */
export function headingPanel() {
  const element = h("header", { class: "heading" });
  return {
    element,
    update(run) {
      render(
        element,
        h("h1", {}, run.job),
        badge(runLook(run)),
        h(
          "p",
          {},
          h("span", {}, `Started ${moment(run.started_at)}`),
          run.ended_at && h("span", {}, `Ended ${moment(run.ended_at)}`),
          h("a", { href: runLink(run.id), title: "A lasting link to this run" }, run.id),
        ),
      );
    },
  };
}
