/**
 * The parts of the API's models (rankwatch_server.views.models) that the dashboard reads.
 * Times are RFC 3339 strings, and sets of ranks are written like "0-2,4-7".
 *
 * @typedef {"steps" | "batches" | "collectives"} Metric
 * @typedef {"starting" | "running" | "blocked" | "finished" | "failed" | "stopped"} RunState
 * @typedef {"running" | "waiting" | "busy" | "idle" | "silent" | "unobserved" | "finished"
 *   | "failed" | "gone"} RankState
 */

/**
 * @typedef {object} Location
 * @property {string} file
 * @property {number} line
 * @property {string} function
 * @property {string} code
 */

/**
 * @typedef {object} AlertBrief
 * @property {string} id
 * @property {string} kind
 * @property {"warning" | "critical"} severity
 * @property {"firing" | "resolved"} state
 * @property {string} summary
 * @property {string} why
 * @property {string} next
 * @property {Location | null} location
 * @property {string} fired_at
 * @property {string | null} resolved_at
 * @property {string | null} timeout_at
 * @property {string | null} expected_at
 * @property {string} culprit_ranks
 * @property {string} waiting_ranks
 */

/**
 * @typedef {object} Run
 * @property {string} id
 * @property {string} job
 * @property {RunState} state
 * @property {number} world_size
 * @property {number} ranks_seen
 * @property {string} started_at
 * @property {string | null} ended_at
 * @property {string} status
 * @property {boolean} quiet
 * @property {number} step
 * @property {number} batches
 * @property {number | null} steps_per_s
 * @property {number | null} batches_per_s
 * @property {string | null} progressed_at
 * @property {string | null} epoch_ends_at
 * @property {AlertBrief | null} alert
 * @property {number[]} trend
 */

/**
 * @typedef {object} Picture
 * @property {Partial<Record<RankState, string>>} states
 */

/** @typedef {Run & {picture: Picture, alerts: AlertBrief[], gaps: string[]}} RunDetail */
/** @typedef {{runs: Run[], next_offset: number | null}} Runs */

/**
 * @typedef {object} Rank
 * @property {number} rank
 * @property {RankState} state
 * @property {string} status
 * @property {boolean} culprit
 * @property {string | null} host
 * @property {number | null} steps
 * @property {number | null} batches
 * @property {number | null} collectives
 * @property {number | null} epoch
 * @property {number | null} position
 * @property {number | null} length
 * @property {boolean} exhausted
 * @property {Location | null} location
 */

/** @typedef {{ranks: Rank[], total: number, next_offset: number | null}} Ranks */
/** @typedef {(number | null)[]} Series */

/**
 * @typedef {object} Progress
 * @property {Metric} metric
 * @property {string[]} times
 * @property {Series} low
 * @property {Series} median
 * @property {Series} high
 * @property {{rank: number, values: Series}[]} lines
 * @property {boolean} banded
 */

/**
 * @typedef {object} Feed
 * @property {string} now
 * @property {Run[] | null} [runs]
 * @property {RunDetail | null} [run]
 * @property {string | null} [problem]
 */

export {};
