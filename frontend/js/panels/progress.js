/** The chart of each rank's progress, with its controls. */

import { refresher } from "../api/refresher.js";
import { getProgress } from "../api/rest.js";
import { progressFigure } from "../charts/progress-figure.js";
import { timeChart } from "../charts/time-chart.js";
import { readSetting, writeSetting } from "../ui/address.js";
import { h, render } from "../ui/dom.js";
import { button, card, choice } from "../ui/parts.js";
import { onThemeChange } from "../ui/theme.js";

/** @import { Metric, RunDetail } from "../api/types.js" */
/** @import { Scale } from "../charts/progress-figure.js" */

/** @type {[Metric, string][]} */
const METRICS = [
  ["batches", "Batches"],
  ["steps", "Steps"],
  ["collectives", "Collectives"],
];

/** @type {[Scale, string][]} */
const SCALES = [
  ["total", "Total"],
  ["lag", "Behind leader"],
];

/**
 * @param {RunDetail} run
 * @param {AbortSignal} signal
 * @returns {import("../pages/run.js").Panel}
 */
export function progressPanel(run, signal) {
  let chosenMetric = readSetting("metric", METRICS);
  let scale = readSetting("scale", SCALES) ?? "total";
  let settled = false;

  const metrics = choice("Metric", METRICS, (value) => {
    chosenMetric = value;
    writeSetting("metric", value);
    refresh();
  });
  const scales = choice("Scale", SCALES, (value) => {
    scale = value;
    writeSetting("scale", value);
    refresh();
  });
  const chart = timeChart(() => refresh(), signal);
  const unzoom = button("Reset zoom", chart.resetZoom);
  unzoom.hidden = true;
  const failure = h("p", { class: "failure" });
  const blank = h("p", { class: "blank" }, "Loading…");

  const refresh = refresher(
    async () => {
      const metric = chosenMetric ?? movingMetric(run);
      const zoom = chart.zoom();
      metrics.show(metric);
      scales.show(scale);
      unzoom.hidden = !zoom;
      const progress = await getProgress(run.id, { metric, ...zoom });
      await chart.draw((size) => progressFigure(progress, run, scale, size));
      const counted = progress.high.some(Boolean);
      render(blank, !counted && `No ${metric} counted${zoom || run.ended_at ? "" : " yet"}.`);
      render(failure);
    },
    (error) => render(failure, `Could not draw the chart: ${error.message}.`),
    signal,
  );
  onThemeChange(refresh, signal);

  const controls = h("div", { class: "controls" }, unzoom, scales.element, metrics.element);
  const stage = h("div", { class: "stage" }, chart.element, blank);
  return {
    element: card("Progress by rank", { name: "progress", controls }, failure, stage),
    update(latest) {
      const changed = !settled || latest.alert?.id !== run.alert?.id;
      run = latest;
      settled = run.ended_at !== null;
      if (changed) refresh();
    },
  };
}

/**
 * Not every job has a loader or an optimizer.
 * @param {RunDetail} run
 * @returns {Metric}
 */
function movingMetric(run) {
  if (run.batches > 0) return "batches";
  return run.step > 0 ? "steps" : "collectives";
}
