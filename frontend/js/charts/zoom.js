/** The stretch of time that the charts share. It lives in the URL. */

import { secondsSince } from "../api/clock.js";
import { changeView, setting } from "../ui/address.js";
import { h } from "../ui/dom.js";
import { button, iconButton } from "../ui/parts.js";

/** @import { Scene } from "../pages/scene.js" */
/** @typedef {{since: string, until: string}} Zoom */

/** History has a row a second, so there is nothing finer to see. */
const NARROWEST_MS = 4000;
/** An alert's history goes on for this long after it, so that its mark is not on the edge. */
const AFTERMATH_MS = 2000;
const SLOWEST_S = 15;

/** @returns {Zoom | undefined} */
export function currentZoom() {
  const [sinceMs, untilMs] = [
    Date.parse(setting("since") ?? ""),
    Date.parse(setting("until") ?? ""),
  ];
  return sinceMs < untilMs ? { since: written(sinceMs), until: written(untilMs) } : undefined;
}

/**
 * @param {number} sinceMs
 * @param {number} untilMs
 */
export function zoomTo(sinceMs, untilMs) {
  const marginMs = Math.max(0, NARROWEST_MS - (untilMs - sinceMs)) / 2;
  changeView({ since: written(sinceMs - marginMs), until: written(untilMs + marginMs) });
}

export function resetZoom() {
  changeView({ since: undefined, until: undefined });
}

/**
 * The history to ask for.
 * @param {Scene} scene
 * @returns {Partial<Zoom>}
 */
export function spanOf({ evidence }) {
  return (
    currentZoom() ?? (evidence ? { until: written(Date.parse(evidence.at) + AFTERMATH_MS) } : {})
  );
}

/**
 * How often a chart of that many points can have a new one: on a long run, seldom.
 * @param {Scene} scene
 * @param {number} points
 */
export function paceS(scene, points) {
  const { until } = spanOf(scene);
  if (until && secondsSince(until) > SLOWEST_S) return Number.POSITIVE_INFINITY;
  const [sinceMs, untilMs] = shownMs(scene);
  return Math.min(SLOWEST_S, Math.max(1, (untilMs - sinceMs) / 1000 / points));
}

/**
 * Zooming for those who cannot drag: on a keyboard, or on a phone, where a drag scrolls.
 * @param {() => Scene} scene
 */
export function zoomControls(scene) {
  /** @type {(from: number, to: number) => () => void} In shares of what is shown. */
  const move = (from, to) => () => {
    const [sinceMs, untilMs] = shownMs(scene());
    const [firstMs, lastMs] = wholeMs(scene());
    const [fromMs, toMs] = [
      sinceMs + from * (untilMs - sinceMs),
      sinceMs + to * (untilMs - sinceMs),
    ];
    const shiftMs = Math.min(lastMs - toMs, Math.max(0, firstMs - fromMs));
    zoomTo(fromMs + shiftMs, toMs + shiftMs);
  };
  const zoomIn = iconButton("zoom", "Zoom in", () =>
    (currentZoom() ? move(0.25, 0.75) : move(0.5, 1))(),
  );
  const zoomed = [
    button("Reset zoom", () => {
      zoomIn.focus();
      resetZoom();
    }),
    iconButton("left", "Earlier", move(-0.5, 0.5)),
    iconButton("right", "Later", move(0.5, 1.5)),
  ];
  return {
    element: h("div", { class: "controls" }, zoomed, zoomIn),
    update() {
      for (const each of zoomed) each.hidden = !currentZoom();
    },
  };
}

/**
 * @param {Scene} scene
 * @returns {[number, number]}
 */
function shownMs(scene) {
  const [{ since, until }, [firstMs, lastMs]] = [spanOf(scene), wholeMs(scene)];
  return [since ? Date.parse(since) : firstMs, until ? Date.parse(until) : lastMs];
}

/**
 * @param {Scene} scene
 * @returns {[number, number]}
 */
function wholeMs({ run }) {
  return [Date.parse(run.started_at), Date.parse(run.ended_at ?? run.picture.at)];
}

/** @param {number} ms */
function written(ms) {
  return new Date(ms).toISOString();
}
