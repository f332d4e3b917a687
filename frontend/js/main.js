/** Opens the page that the query string names. */

import { openJob } from "./pages/job.js";
import { openRun } from "./pages/run.js";
import { openRuns } from "./pages/runs.js";
import { startAddress } from "./ui/address.js";
import { byId } from "./ui/dom.js";
import { startTheme } from "./ui/theme.js";

const query = new URLSearchParams(location.search);
const run = query.get("run");
const job = query.get("job");
const page = byId("page");
const forever = new AbortController().signal;

startAddress();
startTheme(byId("theme"));
if (run) openRun(page, run, forever);
else if (job) openJob(page, job, forever);
else openRuns(page, forever);
