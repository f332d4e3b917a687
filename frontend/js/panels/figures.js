/** The run's key figures, in one strip. */

import { secondsUntil } from "../api/clock.js";
import { h, render } from "../ui/dom.js";
import { ago, count, duration, moment, NOTHING, rate, runTime } from "../ui/format.js";

/** @import { RunDetail } from "../api/types.js" */

/** @returns {import("../pages/scene.js").Panel} */
export function figuresPanel() {
  const element = h("dl", { class: "card figures" });
  return {
    element,
    update({ run, evidence }) {
      element.hidden = evidence !== undefined;
      const pace = rate(run);
      render(
        element,
        run.step > 0 ? figure("Step", count(run.step)) : figure("Batch", count(run.batches)),
        figure("Rate", pace.value, pace.unit),
        figure("Last progress", lastProgress(run)),
        figure("Epoch ends in", epochLeft(run)),
        figure("Run time", runTime(run)),
        figure("Ranks seen", count(run.ranks_seen), `of ${count(run.world_size)}`),
      );
    },
  };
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
