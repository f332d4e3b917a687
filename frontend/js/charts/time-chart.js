/** A themed Plotly chart over time, whose zoom outlives redraws. */

import { h } from "../ui/dom.js";
import { themeColor } from "../ui/theme.js";
import { fromAxisTime, loadPlotly, toAxisTime } from "./plotly.js";

/** @import { Config, Data, Layout, PlotlyHTMLElement } from "plotly.js" */
/** @typedef {{data: Partial<Data>[], layout: Partial<Layout>}} Figure */
/** @typedef {{width: number, height: number}} Size */
/** @typedef {{since: string, until: string}} Zoom */

/** @type {Partial<Config>} */
const CONFIG = {
  displayModeBar: false,
  showTips: false,
  doubleClick: false,
  showAxisDragHandles: false,
};

/**
 * @param {() => void} onChange Called when the zoom or the size calls for another drawing.
 * @param {AbortSignal} signal
 */
export function timeChart(onChange, signal) {
  const element = h("div", { class: "chart" });
  /** @type {Zoom | undefined} */
  let zoom;
  /** @type {PlotlyHTMLElement | undefined} */
  let plot;
  let dragging = false;

  /** @param {Zoom} [next] */
  function setZoom(next) {
    zoom = next;
    onChange();
  }

  /** @param {(size: Size) => Figure} build */
  async function draw(build) {
    const plotly = await loadPlotly();
    // A redraw would cancel the zoom that is being dragged out.
    if (dragging || signal.aborted) return;
    const size = { width: element.clientWidth, height: element.clientHeight };
    const { data, layout } = build(size);
    const drawn = await plotly.react(element, data, { ...themed(layout, zoom), ...size }, CONFIG);
    if (plot) return;
    plot = drawn;
    plot.on("plotly_doubleclick", () => setZoom());
    plot.on("plotly_relayout", (change) => {
      const [since, until] = [change["xaxis.range[0]"], change["xaxis.range[1]"]];
      if (!since || !until) return;
      setZoom({ since: fromAxisTime(String(since)), until: fromAxisTime(String(until)) });
    });
    signal.addEventListener("abort", () => plotly.purge(element));
  }

  function endDrag() {
    if (!dragging) return;
    dragging = false;
    onChange();
  }

  element.addEventListener("pointerdown", (event) => {
    dragging = event.button === 0;
  });
  addEventListener("pointerup", endDrag, { signal });
  addEventListener("pointercancel", endDrag, { signal });
  const resizes = new ResizeObserver(() => plot && onChange());
  resizes.observe(element);
  signal.addEventListener("abort", () => resizes.disconnect());

  return { element, draw, zoom: () => zoom, resetZoom: () => setZoom() };
}

/**
 * @param {Partial<Layout>} layout
 * @param {Zoom} [zoom]
 * @returns {Partial<Layout>}
 */
function themed(layout, zoom) {
  const family = getComputedStyle(document.body).fontFamily;
  const grid = themeColor("grid");
  const border = themeColor("border");
  const muted = themeColor("muted");
  return {
    ...layout,
    font: { family, size: 11, color: muted },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    showlegend: false,
    hovermode: "x unified",
    hoverlabel: {
      bgcolor: themeColor("surface"),
      bordercolor: border,
      font: { family, size: 12, color: themeColor("text") },
    },
    xaxis: {
      type: "date",
      showgrid: false,
      ticks: "outside",
      tickcolor: border,
      tickangle: 0,
      hoverformat: "%b %-d, %H:%M:%S",
      tickformatstops: [
        { dtickrange: [null, 999], value: "%H:%M:%S.%L" },
        { dtickrange: [1000, 59_999], value: "%H:%M:%S" },
        { dtickrange: [60_000, 3_600_000], value: "%H:%M" },
        { dtickrange: [3_600_001, null], value: "%b %-d, %H:%M" },
      ],
      spikecolor: muted,
      spikethickness: -1,
      ...layout.xaxis,
      ...(zoom && { range: [toAxisTime(zoom.since), toAxisTime(zoom.until)] }),
    },
    yaxis: {
      gridcolor: grid,
      zerolinecolor: border,
      fixedrange: true,
      automargin: true,
      ...layout.yaxis,
    },
  };
}
