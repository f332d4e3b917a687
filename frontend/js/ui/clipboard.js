import { h } from "./dom.js";
import { toast } from "./shell.js";

/**
 * @param {string} text
 * @param {string} confirmation
 */
export async function copyText(text, confirmation) {
  try {
    await navigator.clipboard.writeText(text);
    toast(confirmation);
  } catch {
    toast(copyBySelecting(text) ? confirmation : "The browser did not allow copying");
  }
}

/**
 * Plain HTTP to another host, which is usual on a cluster, has no clipboard API.
 * @param {string} text
 */
function copyBySelecting(text) {
  const focused = document.activeElement;
  const area = document.body.appendChild(h("textarea", { class: "unseen" }, text));
  area.select();
  const copied = document.execCommand("copy");
  area.remove();
  if (focused instanceof HTMLElement) focused.focus({ preventScroll: true });
  return copied;
}
