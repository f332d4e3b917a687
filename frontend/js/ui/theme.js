/** Light or dark: the system's choice until the user makes another. */

import { h } from "./dom.js";
import { icon } from "./icons.js";

const STORAGE_KEY = "rankwatch.theme";
const systemDark = matchMedia("(prefers-color-scheme: dark)");
const changes = new EventTarget();
const root = document.documentElement;
/** @type {Map<string, string>} Reading a colour makes the browser work out all styles. */
const colors = new Map();

/** @param {HTMLElement} toggle */
export function startTheme(toggle) {
  withStorage((storage) => {
    root.dataset.theme = storage.getItem(STORAGE_KEY) ?? "";
  });
  toggle.append(icon("theme"));
  toggle.addEventListener("click", () => {
    const system = systemDark.matches ? "dark" : "light";
    const other = (root.dataset.theme || system) === "dark" ? "light" : "dark";
    const override = other === system ? "" : other;
    root.dataset.theme = override;
    withStorage((storage) => storage.setItem(STORAGE_KEY, override));
    announce();
  });
  systemDark.addEventListener("change", announce);
}

/**
 * @param {() => void} listener
 * @param {AbortSignal} signal
 */
export function onThemeChange(listener, signal) {
  changes.addEventListener("change", listener, { signal });
}

/**
 * A colour of tokens.css as rgb(), for charts, which cannot read CSS variables.
 * @param {string} token
 */
export function themeColor(token) {
  const known = colors.get(token);
  if (known) return known;
  const probe = document.body.appendChild(h("span", { hidden: true }));
  probe.style.color = `var(--${token})`;
  const { color } = getComputedStyle(probe);
  probe.remove();
  colors.set(token, color);
  return color;
}

function announce() {
  colors.clear();
  changes.dispatchEvent(new Event("change"));
}

/** @param {(storage: Storage) => void} use */
function withStorage(use) {
  try {
    use(localStorage);
  } catch {
    // Sandboxed frames forbid storage; the choice then lasts as long as the page.
  }
}
