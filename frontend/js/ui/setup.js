/** The lines that connect a job to this server. */

import { copyText } from "./clipboard.js";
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
    step(
      "Point it at this server, with RANKWATCH_TOKEN if it has one, then launch",
      `export ${variables.join(" ")}`,
    ),
  );
}

/**
 * @param {string} instruction
 * @param {string} line
 */
function step(instruction, line) {
  const code = h("code", {}, line);
  const copy = button("Copy", () => copyText(line, "Copied"));
  return h("li", {}, instruction, h("div", { class: "snippet" }, code, copy));
}

/** @param {string} word */
function shellWord(word) {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}
