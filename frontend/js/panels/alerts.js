/** Every alert of the run. Choosing one turns the page back to its evidence. */

import { viewLink } from "../ui/address.js";
import { h, render } from "../ui/dom.js";
import { duration, moment } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { alertLook } from "../ui/looks.js";
import { blank, card, prose } from "../ui/parts.js";

/** @import { AlertBrief } from "../api/types.js" */

/** @returns {import("../pages/scene.js").Panel} */
export function alertsPanel() {
  const list = h("div", { class: "alert-list" });
  const hint = h("small", {}, "Choose one to see the evidence as it stood");
  return {
    element: card("Alert history", { name: "alerts", controls: hint }, list),
    update({ run, alert, evidence }) {
      const entries = run.alerts.map((each) => entry(each, !!evidence && each.id === alert?.id));
      hint.hidden = entries.length === 0;
      render(list, entries.length ? entries : blank("No alerts."));
    },
  };
}

/**
 * @param {AlertBrief} alert
 * @param {boolean} chosen
 */
function entry(alert, chosen) {
  const look = alertLook(alert);
  const lastedMs = alert.resolved_at && Date.parse(alert.resolved_at) - Date.parse(alert.fired_at);
  return viewLink(
    { alert: alert.id, since: "", until: "", rank: "" },
    {
      "data-key": alert.id,
      "data-tone": look.tone,
      "data-state": alert.state,
      "aria-current": chosen && "true",
    },
    h("time", { datetime: alert.fired_at }, moment(alert.fired_at)),
    h("strong", {}, icon(look.icon), look.label),
    h("span", { class: "alert-summary" }, prose(alert.summary)),
    h(
      "span",
      { class: "alert-state" },
      lastedMs ? `resolved after ${duration(lastedMs / 1000)}` : alert.state,
    ),
  );
}
