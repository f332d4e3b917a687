/** Plotly is 5 MB, so it is loaded only when a chart is first drawn. */

import { saved, savedPlotlyUrl } from "../api/saved.js";
import { h } from "../ui/dom.js";

/** @typedef {typeof import("plotly.js")} Plotly */

/** @type {Promise<Plotly> | undefined} */
let loading;

/** @returns {Promise<Plotly>} */
export function loadPlotly() {
  loading ??= saved ? savedPlotlyUrl(saved).then(load) : load("static/vendor/plotly.min.js");
  return loading;
}

/**
 * @param {string} src
 * @returns {Promise<Plotly>}
 */
function load(src) {
  return new Promise((resolve, reject) => {
    const script = h("script", { src });
    script.addEventListener("load", () => resolve(Reflect.get(window, "Plotly")));
    script.addEventListener("error", () => {
      loading = undefined;
      script.remove();
      reject(new Error("Plotly did not load"));
    });
    document.head.append(script);
  });
}

/**
 * Plotly reads labels as markup, links included, and fills in %{templates}.
 * @param {string} text
 */
export function plainLabel(text) {
  return text.replace(/[&<>%]/g, (character) => `&#${character.charCodeAt(0)};`);
}

/**
 * Plotly knows no time zones: it is given local wall-clock times, and answers with them.
 * @param {string} time
 */
export function toAxisTime(time) {
  const date = new Date(time);
  return new Date(date.getTime() - date.getTimezoneOffset() * 60_000).toISOString().slice(0, -1);
}

/** @param {string} axisTime Such as "2026-01-31 12:00:05.25", with trailing zeros left out. */
export function fromAxisTime(axisTime) {
  const [day, clock = "00"] = axisTime.split(/[ T]/);
  return new Date(`${day}T${clock.includes(":") ? clock : `${clock}:00`}`).getTime();
}
