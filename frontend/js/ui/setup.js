/** The lines that connect a job to this server. */

import { h } from "./dom.js";
import { button } from "./parts.js";

/** @param {string} [job] */
export function setupSteps(job) {
  const url = new URL(".", location.href).href.replace(/\/$/, "");
  const variables = [`RANKWATCH_URL=${shellWord(url)}`];
  if (job) variables.push(`RANKWATCH_JOB=${shellWord(job)}`);
  return h(
    "ol",
    { class: "setup" },
    step("Add one line to your training script, anywhere", "import rankwatch; rankwatch.watch()"),
    step("Point it at this server, then launch as usual", `export ${variables.join(" ")}`),
  );
}

/**
 * @param {string} instruction
 * @param {string} line
 */
function step(instruction, line) {
  const code = h("code", {}, line);
  const copy = button("Copy", async () => {
    getSelection()?.selectAllChildren(code);
    try {
      await navigator.clipboard.writeText(line);
      copy.textContent = "Copied";
    } catch {
      // Plain HTTP to another host has no clipboard API.
      copy.textContent = "Press Ctrl+C";
    }
    setTimeout(() => copy.replaceChildren("Copy"), 2000);
  });
  return h("li", {}, instruction, h("div", { class: "snippet" }, code, copy));
}

/** @param {string} word */
function shellWord(word) {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}
