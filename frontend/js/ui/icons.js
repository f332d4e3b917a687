import { svg } from "./dom.js";

const RING = "M8 1.75a6.25 6.25 0 1 0 0 12.5 6.25 6.25 0 0 0 0-12.5z";

const PATHS = {
  critical: "M5.4 1.75h5.2l3.65 3.65v5.2l-3.65 3.65H5.4L1.75 10.6V5.4zM8 4.9v3.6M8 11v.1",
  warning: "M8 2 14.5 13.5h-13zM8 6.5v2.8M8 11.4v.1",
  play: "M4.5 3v10l8.5-5z",
  pause: "M5.5 3.5v9M10.5 3.5v9",
  stop: "M4 4h8v8H4z",
  check: "m3 8.5 3.3 3.3L13 4.5",
  cross: "m4 4 8 8M12 4l-8 8",
  clock: `${RING}M8 4.8V8l2.2 1.4`,
  unknown: `${RING}M5.5 8h5`,
  copy: "M5.75 5.75h8v8h-8zM10.25 3.5V2.25h-8v8H3.5",
  muted: "M4 11.5V7a4 4 0 0 1 8 0v4.5zM2.5 11.5h11M7 14h2M2 2l12 12",
  left: "M10 3.5 5.5 8l4.5 4.5",
  right: "M6 3.5 10.5 8 6 12.5",
  zoom: "M7 2.25a4.75 4.75 0 1 0 0 9.5 4.75 4.75 0 0 0 0-9.5zM10.5 10.5 14 14M5 7h4M7 5v4",
  theme: `${RING}M8 2v12M8 5l3-2M8 8.5l5-3.3M8 12l6-4`,
};

/** @typedef {keyof typeof PATHS} IconName */

/** @param {IconName} name */
export function icon(name) {
  const attributes = { class: "icon", viewBox: "0 0 16 16", "aria-hidden": "true" };
  return svg("svg", attributes, svg("path", { d: PATHS[name] }));
}
