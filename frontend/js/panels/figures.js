/** The run's key figures, in one strip. */

import { secondsBetween, secondsUntil } from "../api/clock.js";
import { h, render } from "../ui/dom.js";
import { ago, count, duration, moment, NOTHING, rate, runTime } from "../ui/format.js";

/** @import { Evidence, RunDetail } from "../api/types.js" */

/** @returns {import("../pages/scene.js").Panel} */
export function figuresPanel() {
  const element = h("dl", { class: "card figures" });
  return {
    element,
    update({ run, evidence }) {
      element.hidden = evidence?.step === null;
      render(element, evidence ? atTheAlert(run, evidence) : latest(run));
    },
  };
}

/** @param {RunDetail} run */
function latest(run) {
  const pace = rate(run);
  return [
    progress(run, run.step, run.batches),
    figure(run.ended_at ? "Mean rate" : "Rate", pace.value, pace.unit),
    figure("Last progress", lastProgress(run)),
    figure("Epoch ends in", epochLeft(run)),
    figure("Run time", runTime(run)),
    figure("Ranks seen", count(run.ranks_seen), `of ${count(run.world_size)}`),
  ];
}

/**
 * @param {RunDetail} run
 * @param {Evidence} evidence
 */
function atTheAlert(run, { at, step, batches, progressed_at: progressedAt }) {
  const since = (/** @type {string} */ time) => duration(secondsBetween(time, at));
  return [
    progress(run, step ?? 0, batches ?? 0),
    figure("Last progress", progressedAt ? since(progressedAt) : NOTHING, "before"),
    figure("Run time by then", since(run.started_at)),
  ];
}

/**
 * @param {RunDetail} run
 * @param {number} steps
 * @param {number} batches
 */
function progress({ step, trainer_step: own }, steps, batches) {
  if (own !== null) {
    return figure(
      "Step",
      count(own - step + steps),
      own === step ? "" : `${count(steps)} since launch`,
    );
  }
  return figure(steps > 0 ? "Steps" : "Batches", count(steps || batches), "since launch");
}

/** @param {RunDetail} run */
function lastProgress(run) {
  if (!run.progressed_at) return NOTHING;
  return run.ended_at ? moment(run.progressed_at) : ago(run.progressed_at);
}

/** @param {RunDetail} run */
function epochLeft(run) {
  if (!run.epoch_ends_at || run.quiet || run.state !== "running") return NOTHING;
  return duration(secondsUntil(run.epoch_ends_at));
}

/**
 * @param {string} label
 * @param {string} value
 * @param {string} [unit]
 */
function figure(label, value, unit) {
  return h("div", {}, h("dt", {}, label), h("dd", {}, value, unit && h("small", {}, ` ${unit}`)));
}
