/** Progress as a Plotly figure: healthy ranks are quiet, suspects are coloured and labelled. */

import { alertLook } from "../ui/looks.js";
import { themeColor } from "../ui/theme.js";
import { plainLabel, toAxisTime } from "./plotly.js";
import { isNumber, lastValue, strands } from "./strands.js";

/** @import { Annotations, PlotData, Shape } from "plotly.js" */
/** @import { Progress, RunDetail, Series } from "../api/types.js" */
/** @import { Strand } from "./strands.js" */
/** @import { Figure, Size } from "./time-chart.js" */
/** @typedef {"total" | "lag"} Scale */
/** @typedef {{color: string, width: number}} Stroke */
/** @typedef {(values: Series) => Series} Scaler */

const MARGIN = { t: 26, b: 32, l: 48, r: 132, pad: 4 };
const LABEL_HEIGHT_PX = 36;
const MOST_LINES_IN_HOVER = 8;
const MOST_MARKED_ALERTS = 8;

/**
 * @param {Progress} progress
 * @param {RunDetail} run
 * @param {Scale} scale
 * @param {Size} size
 * @returns {Figure}
 */
export function progressFigure(progress, run, scale, size) {
  const x = progress.times.map(toAxisTime);
  /** @type {Scaler} */
  const scaled = (values) =>
    values.map((value, index) =>
      scale === "total" || value === null ? value : value - (progress.high[index] ?? value),
    );
  const all = strands(progress, run);
  const range = valueRange([...scaled(progress.low), ...scaled(progress.high)], scale);
  const marks = alertMarks(run, progress.times, size.width);
  const crowded = progress.banded || progress.lines.length > MOST_LINES_IN_HOVER;
  // Beside a suspect the others fade, and widen so that they still show from under its line.
  const quiet = all.some(({ standsOut }) => standsOut)
    ? { color: themeColor("line"), width: 5 }
    : { color: themeColor("calm"), width: 2 };
  const drawable = x.length > 1;
  return {
    data: [
      ...(crowded ? band(progress, scaled, quiet) : []),
      ...all.flatMap((strand) => traces(strand, scaled, quiet, crowded)),
      ...all.filter(({ standsOut }) => standsOut).map((strand) => lastAdvance(strand, scaled, x)),
    ].map((trace) => ({ type: "scatter", mode: "lines", x, ...trace })),
    layout: {
      margin: MARGIN,
      xaxis: { visible: drawable, range: [x[0], x.at(-1)], nticks: Math.floor(size.width / 120) },
      yaxis: { visible: drawable, range, tickformat: ",d", ...wholeTicks(range) },
      shapes: marks.map(({ shape }) => shape),
      annotations: [
        ...endLabels(all, scaled, range, size.height - MARGIN.t - MARGIN.b),
        ...marks.flatMap(({ label }) => label ?? []),
      ],
    },
  };
}

/**
 * @param {Strand} strand
 * @param {Scaler} scaled
 * @param {Stroke} quiet
 * @param {boolean} crowded
 * @returns {Partial<PlotData>[]}
 */
function traces({ lines, color, standsOut }, scaled, quiet, crowded) {
  const line = standsOut ? { color: themeColor(color), width: 2 } : quiet;
  const hoverable = !crowded || (standsOut && lines.length <= MOST_LINES_IN_HOVER);
  return lines.map(({ rank, values }) => ({
    name: `rank ${rank}`,
    y: scaled(values),
    line,
    ...(hoverable ? { hovertemplate: "%{y:,d}" } : { hoverinfo: "skip" }),
  }));
}

/**
 * A dot where a strand last advanced: at its tip while it moves, and left behind once it stops.
 * @param {Strand} strand
 * @param {Scaler} scaled
 * @param {string[]} x
 * @returns {Partial<PlotData>}
 */
function lastAdvance({ values, color }, scaled, x) {
  const index = values.indexOf(lastValue(values));
  return {
    mode: "markers",
    x: x.slice(index, index + 1),
    y: scaled(values).slice(index, index + 1),
    marker: {
      size: 10,
      color: themeColor(color),
      line: { width: 2, color: themeColor("surface") },
    },
    cliponaxis: false,
    hoverinfo: "skip",
  };
}

/**
 * The spread of all ranks, where they are too many to follow one by one.
 * @param {Progress} progress
 * @param {Scaler} scaled
 * @param {Stroke} quiet
 * @returns {Partial<PlotData>[]}
 */
function band({ low, median, high }, scaled, quiet) {
  const edge = { line: { ...quiet, width: 0 }, hovertemplate: "%{y:,d}" };
  return [
    { ...edge, name: "highest", y: scaled(high) },
    { ...edge, name: "lowest", y: scaled(low), fill: "tonexty", fillcolor: themeColor("band") },
    { ...edge, name: "median", y: scaled(median), line: quiet },
  ];
}

/**
 * Names each strand beside its end, moving labels apart where they would overlap.
 * @param {Strand[]} all
 * @param {Scaler} scaled
 * @param {[number, number]} range
 * @param {number} heightPx
 * @returns {Partial<Annotations>[]}
 */
function endLabels(all, scaled, [bottom, top], heightPx) {
  const ends = all.map((strand) => ({ strand, value: lastValue(scaled(strand.values)) }));
  let ceilingPx = Number.POSITIVE_INFINITY;
  return ends
    .sort((a, b) => b.value - a.value)
    .map(({ strand, value }, index) => {
      const idealPx = (heightPx * (value - bottom)) / (top - bottom);
      const floorPx = LABEL_HEIGHT_PX * (ends.length - 1 - index);
      const placedPx = Math.max(floorPx, Math.min(idealPx, ceilingPx));
      ceilingPx = placedPx - LABEL_HEIGHT_PX;
      return {
        text: `<b>${plainLabel(strand.name)}</b><br>${plainLabel(strand.note)}`,
        font: { size: 12, color: themeColor(strand.standsOut ? strand.color : "muted") },
        xref: "paper",
        x: 1,
        xanchor: "left",
        xshift: 8,
        yref: "paper",
        y: placedPx / heightPx,
        yanchor: "middle",
        align: "left",
        showarrow: false,
      };
    });
}

/**
 * A line at the moment of each recent alert, named where there is room.
 * @param {RunDetail} run
 * @param {string[]} times
 * @param {number} widthPx
 * @returns {{shape: Partial<Shape>, label?: Partial<Annotations>}[]}
 */
function alertMarks({ alerts }, times, widthPx) {
  const [firstMs, lastMs] = [Date.parse(times[0] ?? ""), Date.parse(times.at(-1) ?? "")];
  const plotPx = widthPx - MARGIN.l - MARGIN.r;
  let takenPx = Number.POSITIVE_INFINITY;
  return alerts.slice(0, MOST_MARKED_ALERTS).flatMap((alert) => {
    const share = (Date.parse(alert.fired_at) - firstMs) / (lastMs - firstMs);
    if (!(share >= 0 && share <= 1)) return [];
    const x = toAxisTime(alert.fired_at);
    const color = themeColor(alert.severity);
    /** @type {Partial<Shape>} */
    const shape = {
      type: "line",
      x0: x,
      x1: x,
      yref: "paper",
      y0: 0,
      y1: 1,
      layer: "below",
      line: { color, width: 1, dash: "dot" },
    };
    const text = plainLabel(alertLook(alert).label);
    const halfPx = 3.5 * text.length;
    if (share * plotPx + halfPx > takenPx) return { shape };
    takenPx = share * plotPx - halfPx;
    return {
      shape,
      label: { text, font: { color }, x, yref: "paper", y: 1, yanchor: "bottom", showarrow: false },
    };
  });
}

/**
 * @param {Series} values
 * @param {Scale} scale
 * @returns {[number, number]}
 */
function valueRange(values, scale) {
  const known = values.filter(isNumber);
  if (known.length === 0) return [0, 1];
  const [low, high] = [Math.min(...known), Math.max(...known)];
  const span = Math.max(high - low, 2);
  const [bottom, top] = scale === "lag" ? [-span, 0] : [low, low + span];
  return [bottom - 0.03 * span, top + 0.08 * span];
}

/**
 * Counters have no halves.
 * @param {[number, number]} range
 */
function wholeTicks([bottom, top]) {
  return top - bottom < 6 ? { dtick: 1 } : { nticks: 6 };
}
