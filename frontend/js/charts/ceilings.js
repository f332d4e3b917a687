/** Where each loader ends, drawn over the progress chart, and the way there at today's rate. */

import { blames } from "../pages/scene.js";
import { count, moment } from "../ui/format.js";
import { countRanks, hasRank, nameRanks, parseRanks } from "../ui/ranksets.js";
import { themeColor } from "../ui/theme.js";
import { plainLabel, toAxisTime } from "./plotly.js";
import { lastValue } from "./strands.js";

/** @import { Annotations, PlotData, Shape } from "plotly.js" */
/** @import { Progress } from "../api/types.js" */
/** @import { Scene } from "../pages/scene.js" */

/**
 * @typedef {object} Ceiling
 * @property {number} value
 * @property {string} ranks
 * @property {boolean} blamed
 * @property {boolean} reached
 * @property {string | null} endsAt
 */

const MOST_CEILINGS = 3;
const LABEL_PX = 16;

/**
 * Lowest first. Loaders that end at the same height share a ceiling.
 * @param {Progress} progress
 * @param {Scene} scene
 * @returns {Ceiling[]}
 */
export function ceilingsOf({ metric }, scene) {
  const { loaders } = scene.picture;
  const rows = loaders.filter(({ ceiling }) => ceiling[metric] !== undefined);
  /** @type {Map<number, Ceiling>} */
  const found = new Map();
  for (const row of rows) {
    const value = row.ceiling[metric] ?? 0;
    const ranks = [found.get(value)?.ranks, row.ranks].filter(Boolean).join(",");
    const { length, state, ends_at: endsAt } = row;
    const outlasted = loaders.some(
      (other) =>
        other.loader === row.loader && (other.length ?? other.position) > (length ?? row.position),
    );
    const blamed = outlasted && blames(scene, ranks);
    // The end of an ordinary epoch is no news.
    if (state === "exhausted" && !outlasted) continue;
    found.set(value, { value, ranks, blamed, reached: state === "exhausted", endsAt });
  }
  const all = [...found.values()].sort((a, b) => a.value - b.value);
  all.splice(MOST_CEILINGS - 1, Math.max(0, all.length - MOST_CEILINGS));
  return all;
}

/**
 * The first ceiling that the job will meet; that of a culprit is where it will hang.
 * @param {Ceiling[]} ceilings
 * @param {Scene} scene
 */
export function nextEnd(ceilings, { alert, run, evidence }) {
  const end = ceilings.find(({ blamed }) => blamed) ?? ceilings[0];
  if (!end || end.reached || (run.ended_at && !evidence)) return undefined;
  const at = (end.blamed && alert?.expected_at) || end.endsAt;
  return at ? { ...end, at } : undefined;
}

/**
 * A dashed line for each ceiling in view, and a note for those above it.
 * @param {Ceiling[]} ceilings
 * @param {Scene} scene
 * @param {[number, number]} range
 * @param {number} heightPx
 * @returns {{shapes: Partial<Shape>[], annotations: Partial<Annotations>[]}}
 */
export function ceilingMarks(ceilings, scene, [bottom, top], heightPx) {
  const color = (/** @type {Ceiling} */ { blamed }) => themeColor(blamed ? scene.tone : "muted");
  const shown = ceilings.filter(({ value }) => value >= bottom);
  let roofPx = heightPx;
  return {
    shapes: shown
      .filter(({ value }) => value <= top)
      .map((ceiling) => ({
        type: "line",
        xref: "paper",
        x0: 0,
        x1: 1,
        y0: ceiling.value,
        y1: ceiling.value,
        layer: "below",
        line: { color: color(ceiling), width: 1, dash: "dash" },
      })),
    annotations: shown.toReversed().map((ceiling) => {
      const linePx = (heightPx * (ceiling.value - bottom)) / (top - bottom);
      roofPx = Math.min(linePx + (ceiling.reached ? 5 : 1), roofPx - LABEL_PX);
      return {
        text: plainLabel(`${ceiling.value > top ? "↑ " : ""}${caption(ceiling, scene)}`),
        font: { color: color(ceiling) },
        bgcolor: ceiling.reached ? "transparent" : themeColor("surface"),
        borderpad: 0,
        xref: "paper",
        x: 0,
        xanchor: "left",
        xshift: 2,
        yref: "paper",
        y: roofPx / heightPx,
        yanchor: "bottom",
        showarrow: false,
      };
    }),
  };
}

/**
 * @param {Ceiling} ceiling
 * @param {Scene} scene
 */
function caption({ ranks, value, reached }, { run }) {
  const whose = countRanks(ranks) >= run.world_size ? "" : `${nameRanks(parseRanks(ranks))}: `;
  return `${whose}data ${reached ? "ended" : "ends"} at ${count(value)}`;
}

/**
 * A cross where a rank's data ran out.
 * @param {Ceiling[]} ceilings
 * @param {Progress} progress
 * @param {Scene} scene
 */
export function exhaustionMarks(ceilings, { lines, times }, scene) {
  return ceilings.flatMap(({ reached, ranks, value, blamed }) => {
    const line = reached ? lines.find(({ rank }) => hasRank(ranks, rank)) : undefined;
    const at = times[line?.values.findIndex((each) => each !== null && each >= value) ?? -1];
    return at ? cross(at, value, blamed ? scene.tone : "muted") : [];
  });
}

/**
 * @param {Ceiling & {at: string}} end
 * @param {Progress} progress
 * @param {Scene} scene
 * @returns {{data: Partial<PlotData>[], label: Partial<Annotations>}}
 */
export function projection({ at, value, blamed }, { times, median }, scene) {
  const token = blamed ? scene.tone : "muted";
  const what = blamed ? "hang expected" : "epoch ends";
  return {
    data: [
      {
        x: [times.at(-1) ?? at, at].map(toAxisTime),
        y: [lastValue(median), value],
        line: { color: themeColor(token), width: 1.5, dash: "dot" },
        hoverinfo: "skip",
      },
      cross(at, value, token, blamed ? "x" : "circle-open"),
    ],
    label: {
      text: `<b>${what}</b><br>${plainLabel(moment(at))}`,
      font: { size: 12, color: themeColor(token) },
      x: toAxisTime(at),
      y: value,
      xanchor: "left",
      xshift: 12,
      bgcolor: themeColor("surface"),
      align: "left",
      showarrow: false,
    },
  };
}

/**
 * @param {string} at
 * @param {number} value
 * @param {string} token
 * @returns {Partial<PlotData>}
 */
function cross(at, value, token, symbol = "x") {
  return {
    mode: "markers",
    x: [toAxisTime(at)],
    y: [value],
    marker: { symbol, size: 13, color: themeColor(token) },
    cliponaxis: false,
    hoverinfo: "skip",
  };
}
