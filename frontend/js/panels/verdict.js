/** The answer: which rank, why, at which line, what to do, and how long is left. */

import { secondsSince } from "../api/clock.js";
import { deadline } from "../ui/deadline.js";
import { h, render } from "../ui/dom.js";
import { explanation } from "../ui/explanation.js";
import { ago, duration, moment } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { alertLook, runLook } from "../ui/looks.js";
import { meter, prose } from "../ui/parts.js";
import { nameRanks, parseRanks } from "../ui/ranksets.js";

/** @import { AlertBrief, RunDetail } from "../api/types.js" */

/** @returns {import("../pages/run.js").Panel} */
export function verdictPanel() {
  const element = h("section", { class: "card verdict", "aria-label": "Verdict" });

  /** @param {RunDetail} run */
  function update(run) {
    const { alert } = run;
    const look = alert ? alertLook(alert) : runLook(run);
    element.dataset.tone = look.tone;
    render(
      element,
      h(
        "div",
        { class: "verdict-text" },
        h(
          "p",
          { class: "verdict-kind" },
          h("strong", {}, icon(look.icon), look.label),
          alert && h("span", {}, `${alert.severity} · raised ${ago(alert.fired_at)}`),
          alert && run.ended_at && h("span", {}, `the run ended ${ago(run.ended_at)}`),
        ),
        h("h2", {}, prose(alert?.summary ?? run.status)),
        alert && explanation(alert),
      ),
      aside(run),
    );
  }

  return { element, update, tick: update };
}

/** @param {RunDetail} run */
function aside(run) {
  const timer = countdown(run) ?? standstill(run);
  const sides = run.alert && parties(run.alert);
  return (timer || sides) && h("div", { class: "verdict-aside" }, timer, sides);
}

/** @param {RunDetail} run */
function countdown(run) {
  const due = deadline(run);
  if (!due) return null;
  return clock(due.label, due.leftS, meter(due.shareLeft), h("small", {}, `at ${moment(due.at)}`));
}

/** @param {RunDetail} run */
function standstill(run) {
  if (!run.quiet || run.ended_at) return null;
  return clock("No progress for", secondsSince(run.progressed_at ?? run.started_at));
}

/**
 * @param {string} label
 * @param {number} seconds
 * @param {Element[]} notes
 */
function clock(label, seconds, ...notes) {
  const figure = h("strong", { role: "timer" }, duration(seconds));
  return h("div", { class: "countdown" }, h("span", {}, label), figure, notes);
}

/** @param {AlertBrief} alert */
function parties(alert) {
  const culprits = parseRanks(alert.culprit_ranks);
  const waiting = parseRanks(alert.waiting_ranks);
  if (culprits.length + waiting.length === 0) return null;
  return h(
    "dl",
    { class: "parties" },
    culprits.length > 0 && [
      h("dt", {}, culprits.length === 1 ? "Culprit" : "Culprits"),
      h("dd", { class: "culprit", title: alert.culprit_ranks }, nameRanks(culprits)),
    ],
    waiting.length > 0 && [
      h("dt", {}, "Waiting"),
      h("dd", { title: alert.waiting_ranks }, nameRanks(waiting)),
    ],
  );
}
