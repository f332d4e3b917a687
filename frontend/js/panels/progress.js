/** The chart of each rank's progress, with its controls. */

import { getProgress } from "../api/rest.js";
import { progressFigure } from "../charts/progress-figure.js";
import { MOST_PICKS, pickedRanks } from "../charts/strands.js";
import { timeChart } from "../charts/time-chart.js";
import { currentZoom, paceS, spanOf, zoomControls } from "../charts/zoom.js";
import { pacedLoader } from "../pages/scene.js";
import { changeView, chosen } from "../ui/address.js";
import { h, render } from "../ui/dom.js";
import { blank, card, choice, field } from "../ui/parts.js";
import { readRanks, writeRanks } from "../ui/ranksets.js";

/** @import { Metric, RunDetail } from "../api/types.js" */
/** @import { Scale } from "../charts/progress-figure.js" */
/** @import { Panel, Scene } from "../pages/scene.js" */

const POINTS = 240;
const MOST_CULPRIT_LINES = 8;
/** Up to this many ranks, an answer is small enough to ask for every second. */
const FEW_RANKS = 16;

/** @type {[Metric, string][]} */
const METRICS = [
  ["batches", "Batches"],
  ["steps", "Steps"],
  ["collectives", "Collectives"],
];

/** @type {[Scale, string][]} */
const SCALES = [
  ["total", "Total"],
  ["ahead", "Projected"],
  ["lag", "Behind leader"],
];

/** @type {Record<string, Scale>} Alerts whose fault does not show in the totals. */
const TELLING_SCALES = { uneven_loaders: "ahead", out_of_step: "lag" };

/**
 * @param {Scene} scene
 * @param {AbortSignal} signal
 * @returns {Panel}
 */
export function progressPanel(scene, signal) {
  const metric = () => chosen("metric", METRICS) ?? movingMetric(scene.run);
  const scale = () => chosen("scale", SCALES) ?? TELLING_SCALES[scene.alert?.kind ?? ""] ?? "total";

  const metrics = choice("Metric", METRICS, (value) => changeView({ metric: value }));
  const scales = choice("Scale", SCALES, (value) => changeView({ scale: value }));
  const zoom = zoomControls(() => scene);
  const picker = field("Pick ranks", (text) => {
    const { world_size: size } = scene.run;
    const ranks = readRanks(text, size, MOST_PICKS);
    if (!ranks) return `Enter up to ${MOST_PICKS} ranks from 0 to ${size - 1}, as in 0,2-3.`;
    changeView({ pick: writeRanks(ranks) });
    return undefined;
  });
  let shownPicks = "";
  const chart = timeChart("Each rank's progress over time", signal);
  const note = blank("Loading…");

  const loader = pacedLoader(
    "the chart",
    async () => {
      const ranks = writeRanks([
        ...[...scene.culprits].slice(0, MOST_CULPRIT_LINES),
        ...pickedRanks(scene),
      ]);
      const query = { metric: metric(), ranks, points: POINTS, ...spanOf(scene) };
      const progress = await getProgress(scene.run.id, query);
      const counted = progress.high.some(Boolean);
      stage.toggleAttribute("data-empty", !counted && !currentZoom());
      await chart.draw((size) => progressFigure(progress, scene, scale(), size));
      const yet = scene.live && !currentZoom() ? " yet" : "";
      render(note, !counted && `No ${query.metric} counted${yet}.`);
    },
    signal,
  );

  const controls = h(
    "div",
    { class: "controls" },
    zoom.element,
    scales.element,
    metrics.element,
    picker.element,
  );
  const stage = h("div", { class: "stage" }, chart.element, note);
  return {
    element: card("Progress by rank", { name: "progress", controls }, loader.failure, stage),
    update(latest) {
      scene = latest;
      metrics.show(metric());
      scales.show(scale());
      zoom.update();
      const picks = writeRanks(pickedRanks(scene));
      if (picks !== shownPicks) picker.input.value = picks;
      shownPicks = picks;
      const everyS = Math.max(paceS(scene, POINTS), scene.run.world_size > FEW_RANKS ? 2 : 1);
      loader.follow(scene, everyS, metric(), scale(), picks, spanOf(scene));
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
