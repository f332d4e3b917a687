/** A heat map of who kept the others waiting, and when. */

import { getLateness } from "../api/rest.js";
import { plainLabel, toAxisTime } from "../charts/plotly.js";
import { timeChart } from "../charts/time-chart.js";
import { paceS, spanOf } from "../charts/zoom.js";
import { pacedLoader } from "../pages/scene.js";
import { goTo } from "../ui/address.js";
import { h, render } from "../ui/dom.js";
import { percent } from "../ui/format.js";
import { blank, card } from "../ui/parts.js";
import { countRanks, nameRanks, ranksLabel } from "../ui/ranksets.js";
import { themeColor } from "../ui/theme.js";

/** @import { Lateness, LatenessRow } from "../api/types.js" */
/** @import { Figure, Size } from "../charts/time-chart.js" */
/** @import { Panel, Scene } from "../pages/scene.js" */

const POINTS = 100;
const FASTEST_S = 3;
/** Below this share of the time, lateness is jitter. */
const NOTABLE = 0.05;
const TICK_PX = 22;
const MARGIN = { t: 8, b: 32, l: 48, r: 16, pad: 4 };

/**
 * @param {Scene} scene
 * @param {AbortSignal} signal
 * @returns {Panel}
 */
export function latenessPanel(scene, signal) {
  /** @type {LatenessRow[]} */
  let rows = [];
  const chart = timeChart(
    "The share of time for which each rank kept others waiting",
    signal,
    (y) => {
      const row = rows[y];
      if (row) goTo({ rank: String(row.worst) });
    },
  );
  const note = blank("Loading…");
  const finding = h("p", { class: "finding" });
  const loader = pacedLoader(
    "the heat map",
    async () => {
      const lateness = await getLateness(scene.run.id, { points: POINTS, ...spanOf(scene) });
      ({ rows } = lateness);
      await chart.draw((size) => heatMap(lateness, size));
      const worst = worstRow(rows);
      render(note, rows.length === 0 && "No history here.");
      render(finding, rows.length > 0 && (worst ? blame(worst) : "No rank stands out."));
    },
    signal,
  );
  const key = h("small", { class: "heat-key" }, "on time", h("i"), "keeps others waiting");
  const stage = h("div", { class: "stage" }, chart.element, note);
  return {
    element: card("Lateness", { name: "lateness", controls: key }, loader.failure, stage, finding),
    update(latest) {
      scene = latest;
      loader.follow(scene, Math.max(FASTEST_S, paceS(scene, POINTS)), spanOf(scene));
    },
  };
}

/** @param {LatenessRow} row */
function mean({ shares }) {
  return shares.reduce((sum, share) => sum + share, 0) / Math.max(1, shares.length);
}

/**
 * The row that is late for longest, if it is well beyond the usual.
 * @param {LatenessRow[]} rows
 */
function worstRow(rows) {
  const ordered = rows.toSorted((a, b) => mean(b) - mean(a));
  const [worst, usual] = [ordered[0], ordered[ordered.length >> 1]];
  return worst && usual && mean(worst) >= NOTABLE + 1.5 * mean(usual) ? worst : undefined;
}

/** @param {LatenessRow} row */
function blame(row) {
  const share = `${percent(mean(row))} of this time`;
  const who = ranksLabel(String(row.worst));
  return countRanks(row.ranks) === 1
    ? ["The others waited for ", who, ` for ${share}.`]
    : [`The others waited for ${nameRanks(row.ranks)} for ${share}, most of all for `, who, "."];
}

/**
 * @param {Lateness} lateness
 * @param {Size} size
 * @returns {Figure}
 */
function heatMap({ times, rows }, size) {
  const worst = worstRow(rows);
  const worstAt = worst ? rows.indexOf(worst) : Number.NEGATIVE_INFINITY;
  const room = (size.height - MARGIN.t - MARGIN.b) / TICK_PX;
  const stride = 2 ** Math.ceil(Math.log2(Math.max(1, rows.length / room)));
  const ticks = [...rows.keys()].filter(
    (at) => at === worstAt || (at % stride === 0 && Math.abs(at - worstAt) >= 0.75 * stride),
  );
  const labels = ticks.map((at) => {
    if (at === worstAt) return `<b>rank ${worst?.worst}</b>`;
    return `rank ${Number.parseInt(rows[at]?.ranks ?? "", 10)}`;
  });
  const names = rows.map(({ ranks }) => Array(times.length).fill(plainLabel(nameRanks(ranks))));
  const visible = rows.length > 0;
  /** @type {Record<string, unknown>} Plotly's types lack the text of a heat map's cells. */
  const cells = { text: names, hovertemplate: "%{text}: late for %{z:.0%}<br>%{x}<extra></extra>" };
  return {
    data: [
      {
        type: "heatmap",
        x: times.map(toAxisTime),
        z: rows.map(({ shares }) => shares),
        zmin: 0,
        zmax: 1,
        ygap: rows.length <= 16 ? 3 : 0,
        colorscale: [
          [0, themeColor("sunken")],
          [0.12, themeColor("heat-low")],
          [0.38, themeColor("heat-mid")],
          [1, themeColor("heat-high")],
        ],
        showscale: false,
        ...cells,
      },
    ],
    layout: {
      margin: MARGIN,
      hovermode: "closest",
      xaxis: { visible, nticks: Math.floor(size.width / 110) },
      yaxis: {
        visible,
        range: [rows.length - 0.5, -0.5],
        tickvals: ticks,
        ticktext: labels,
        ticks: "",
        showgrid: false,
        zeroline: false,
      },
    },
  };
}
