/** The lines that connect a job to this server. */

import { getHealth } from "../api/rest.js";
import { copyText } from "./clipboard.js";
import { h } from "./dom.js";
import { button } from "./parts.js";

const RETRY_MS = 2000;

/** @param {string} [job] */
export function setupSteps(job) {
  const element = h("ol", { class: "setup" });
  getHealth().then(
    (health) => element.append(...steps(health, job)),
    () => setTimeout(() => element.isConnected && element.replaceWith(setupSteps(job)), RETRY_MS),
  );
  return element;
}

/**
 * @param {import("../api/types.js").Health} health
 * @param {string} [job]
 */
function steps({ version, has_token: hasToken }, job) {
  const url = new URL(".", location.href).href.replace(/\/$/, "");
  const variables = [`RANKWATCH_URL=${shellWord(url)}`];
  if (job) variables.push(`RANKWATCH_JOB=${shellWord(job)}`);
  const wheel = `${url}/static/rankwatch_hook-${version}-py3-none-any.whl`;
  return [
    step(
      "Install the hook in the job's environment, unless rankwatch is there",
      `pip install ${shellWord(wheel)}`,
    ),
    step("Point the job's shell at this server", `export ${variables.join(" ")}`),
    hasToken &&
      step(
        "Run this, and paste the token that you signed in with",
        "read -rs RANKWATCH_TOKEN && export RANKWATCH_TOKEN",
      ),
    step(
      "Add one line to your training script, and launch it",
      "import rankwatch; rankwatch.watch()",
    ),
    !job &&
      step(
        "Or run a job that goes wrong, where all of rankwatch and PyTorch are installed",
        `rankwatch demo --url ${shellWord(url)}`,
      ),
  ].filter((each) => each !== false);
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
