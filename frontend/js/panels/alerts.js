/** Every alert of the run. The verdict shows only the worst. */

import { h, render } from "../ui/dom.js";
import { explanation } from "../ui/explanation.js";
import { moment } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { alertLook } from "../ui/looks.js";
import { card, prose } from "../ui/parts.js";

/** @import { AlertBrief } from "../api/types.js" */

/** @returns {import("../pages/run.js").Panel} */
export function alertsPanel() {
  const list = h("div", { class: "alert-list" });
  return {
    element: card("Alerts", { name: "alerts" }, list),
    update({ alerts }) {
      render(list, alerts.length ? alerts.map(entry) : h("p", { class: "blank" }, "No alerts."));
    },
  };
}

/** @param {AlertBrief} alert */
function entry(alert) {
  const look = alertLook(alert);
  return h(
    "details",
    { "data-key": alert.id, "data-tone": look.tone, "data-state": alert.state },
    h(
      "summary",
      {},
      icon(look.icon),
      h("strong", {}, look.label),
      h("span", { class: "alert-state" }, alert.state),
      h("time", { datetime: alert.fired_at }, moment(alert.fired_at)),
      h("span", { class: "alert-summary" }, prose(alert.summary)),
    ),
    explanation(alert),
  );
}
