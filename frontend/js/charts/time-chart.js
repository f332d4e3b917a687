/** A themed Plotly chart over time, whose zoom outlives redraws. */

import { h } from "../ui/dom.js";
import { onThemeChange, themeColor } from "../ui/theme.js";
import { fromAxisTime, loadPlotly, toAxisTime } from "./plotly.js";
import { currentZoom, resetZoom, zoomTo } from "./zoom.js";

/** @import { Config, Data, Layout, PlotlyHTMLElement } from "plotly.js" */
/** @typedef {{data: Partial<Data>[], layout: Partial<Layout>}} Figure */
/** @typedef {{width: number, height: number}} Size */

const touchOnly = matchMedia("(hover: none)");

/** @type {Partial<Config>} */
const CONFIG = {
  displayModeBar: false,
  showTips: false,
  doubleClick: false,
  showAxisDragHandles: false,
};

/**
 * @param {string} label
 * @param {AbortSignal} signal
 * @param {(y: number) => void} [onClick]
 */
export function timeChart(label, signal, onClick) {
  const element = h("div", { class: "chart", role: "img", "aria-label": label });
  /** @type {((size: Size) => Figure) | undefined} */
  let build;
  /** @type {PlotlyHTMLElement | undefined} */
  let plot;
  let dragging = false;
  let overdue = false;

  async function redraw() {
    const plotly = await loadPlotly();
    // A redraw would cancel the zoom that is being dragged out.
    overdue = dragging;
    if (dragging || signal.aborted || !build) return;
    const size = { width: element.clientWidth, height: element.clientHeight };
    const { data, layout } = build(size);
    const drawn = await plotly.react(element, data, { ...themed(layout), ...size }, CONFIG);
    if (plot) return;
    plot = drawn;
    plot.on("plotly_doubleclick", resetZoom);
    plot.on("plotly_click", ({ points }) => onClick?.(Number(points[0]?.y)));
    plot.on("plotly_relayout", (change) => {
      const [since, until] = [change["xaxis.range[0]"], change["xaxis.range[1]"]];
      if (since && until) zoomTo(fromAxisTime(String(since)), fromAxisTime(String(until)));
    });
    signal.addEventListener("abort", () => plotly.purge(element));
  }

  function endDrag() {
    dragging = false;
    // Plotly ends its drag on the mouse event, which follows this one.
    if (overdue) setTimeout(redraw);
  }

  element.addEventListener("pointerdown", (event) => {
    dragging = event.button === 0;
  });
  addEventListener("pointerup", endDrag, { signal });
  addEventListener("pointercancel", endDrag, { signal });
  onThemeChange(() => plot && redraw(), signal);
  const resizes = new ResizeObserver(() => plot && redraw());
  resizes.observe(element);
  signal.addEventListener("abort", () => resizes.disconnect());

  return {
    element,
    /** @param {(size: Size) => Figure} figure Kept, for when the size or the theme changes. */
    draw(figure) {
      build = figure;
      return redraw();
    },
  };
}

/**
 * @param {Partial<Layout>} layout
 * @returns {Partial<Layout>}
 */
function themed(layout) {
  const zoom = currentZoom();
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
    hovermode: layout.hovermode ?? "x unified",
    dragmode: touchOnly.matches ? false : "zoom",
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
