/** The REST API. URLs are relative, because the server may sit under a path prefix. */

/** @import { Metric, Progress, Ranks, RunDetail, Runs } from "./types.js" */
/** @typedef {Record<string, string | number | undefined>} Query */

const TIMEOUT_MS = 15_000;

export class ApiError extends Error {
  /** @param {number} status */
  constructor(status) {
    super(`the server answered ${status}`);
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
    if (value !== undefined) url.searchParams.set(name, String(value));
  }
  return url;
}

/**
 * @param {string} path
 * @param {Query} [query]
 */
async function get(path, query = {}) {
  const response = await fetch(apiUrl(path, query), { signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (!response.ok) throw new ApiError(response.status);
  return response.json();
}

/** @param {string} id */
const runPath = (id) => `runs/${encodeURIComponent(id)}`;

/** @type {(query: {job?: string, limit?: number, offset?: number}) => Promise<Runs>} */
export const getRuns = (query) => get("runs", query);

/** @type {(id: string) => Promise<RunDetail>} */
export const getRun = (id) => get(runPath(id));

/** @type {(id: string, query: {limit: number, offset: number, order: string}) => Promise<Ranks>} */
export const getRanks = (id, query) => get(`${runPath(id)}/ranks`, query);

/** @type {(id: string, query: {metric: Metric, since?: string, until?: string}) => Promise<Progress>} */
export const getProgress = (id, query) => get(`${runPath(id)}/progress`, query);
