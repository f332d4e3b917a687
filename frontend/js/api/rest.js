/** The REST API. URLs are relative, because the server may sit under a path prefix. */

import { noteRefusal } from "./access.js";
import { saved, savedAnswer } from "./saved.js";

/** @import * as Api from "./types.js" */
/** @typedef {Record<string, string | string[] | number | undefined>} Query */
/** @typedef {{since?: string, until?: string, points?: number}} Span */

const TIMEOUT_MS = 15_000;

export class ApiError extends Error {
  /** @param {number} status */
  constructor(status, message = `the server answered ${status}`) {
    super(message);
    this.status = status;
  }
}

/**
 * @param {string} path
 * @param {Query} query
 */
export function apiUrl(path, query) {
  const url = new URL(`api/v1/${path}`, location.href);
  for (const [name, value] of Object.entries(query)) {
    for (const each of [value ?? []].flat()) url.searchParams.append(name, String(each));
  }
  return url;
}

/**
 * @param {string} path
 * @param {Query} [query]
 */
async function get(path, query = {}) {
  if (saved) {
    const answer = savedAnswer(saved, path, query);
    if (!answer) throw new ApiError(404, "this report does not hold it");
    return answer;
  }
  const response = await fetch(apiUrl(path, query), { signal: AbortSignal.timeout(TIMEOUT_MS) });
  await noteRefusal(response);
  if (!response.ok) throw new ApiError(response.status);
  return response.json();
}

/** @param {string} id */
const runPath = (id) => `runs/${encodeURIComponent(id)}`;

/** @type {(query: Query) => Promise<Api.Runs>} */
export const getRuns = (query) => get("runs", query);

/** @type {(id: string) => Promise<Api.RunDetail>} */
export const getRun = (id) => get(runPath(id));

/** @type {(id: string, query: {limit: number, offset: number, order: string}) => Promise<Api.Ranks>} */
export const getRanks = (id, query) => get(`${runPath(id)}/ranks`, query);

/** @type {(id: string, rank: number) => Promise<Api.RankDetail>} */
export const getRank = (id, rank) => get(`${runPath(id)}/ranks/${rank}`);

/** @type {(id: string) => Promise<{hosts: Api.Host[]}>} */
export const getHosts = (id) => get(`${runPath(id)}/hosts`);

/** @type {(id: string) => Promise<Api.Stacks>} */
export const getStacks = (id) => get(`${runPath(id)}/stacks`);

/** @type {(id: string, query: Span & {metric: Api.Metric, ranks: string}) => Promise<Api.Progress>} */
export const getProgress = (id, query) => get(`${runPath(id)}/progress`, query);

/** @type {(id: string, query: Span) => Promise<Api.Lateness>} */
export const getLateness = (id, query) => get(`${runPath(id)}/lateness`, query);

/** @type {(id: string) => Promise<Api.Alert>} */
export const getAlert = (id) => get(`alerts/${encodeURIComponent(id)}`);
