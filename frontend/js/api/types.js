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
 * @property {boolean} own
 */

/**
 * @typedef {object} AlertBrief
 * @property {string} id
 * @property {string} job
 * @property {string} run
 * @property {string} kind
 * @property {string | null} cause
 * @property {"warning" | "critical"} severity
 * @property {"firing" | "resolved"} state
 * @property {string} summary
 * @property {string} why
 * @property {string} next
 * @property {Location | null} location
 * @property {(Location & {label: string})[]} related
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
 * @property {Allocation | null} allocation
 * @property {TimeSpent | null} time
 */

/**
 * @typedef {Record<"total_s" | "startup_s" | "training_s" | "data_s" | "peers_s" | "evaluation_s"
 *   | "checkpoints_s" | "hung_s", number> & {summary: string, advice: string | null,
 *   caveat: string | null}} TimeSpent
 */

/**
 * @typedef {object} Allocation
 * @property {string} id
 * @property {string} log
 * @property {string | null} limit_at
 */

/**
 * @typedef {object} Operation
 * @property {string} name
 * @property {string} group
 * @property {number} number
 * @property {"done" | "pending" | "failed"} state
 * @property {number} age_s
 * @property {number[][]} shapes
 * @property {string | null} dtype
 * @property {number | null} peer
 * @property {Location | null} location
 */

/**
 * @typedef {object} Wait
 * @property {Operation} operation
 * @property {string} members
 * @property {string} entered
 * @property {string} missing
 * @property {string} unobserved
 * @property {string} since
 * @property {string | null} timeout_at
 */

/**
 * @typedef {object} Loader
 * @property {string} ranks
 * @property {number} loader
 * @property {string} name
 * @property {string} dataset
 * @property {number | null} size
 * @property {number | null} length
 * @property {number} epoch
 * @property {number} position
 * @property {"open" | "exhausted" | "abandoned"} state
 * @property {boolean} evened
 * @property {Location | null} location
 * @property {Partial<Record<Metric, number>>} ceiling
 * @property {string | null} ends_at
 */

/**
 * @typedef {object} Stack
 * @property {string} ranks
 * @property {string} name
 * @property {"training" | "thread" | "worker"} role
 * @property {Location[]} frames
 * @property {string} taken_at
 */

/**
 * @typedef {object} Picture
 * @property {string} at
 * @property {Partial<Record<RankState, string>>} states
 * @property {Loader[]} loaders
 * @property {Wait[]} waits
 */

/** @typedef {{stacks: Stack[], summary: string, missing: string, omitted: number}} Stacks */
/** @typedef {{ranks: string, operations: Operation[]}} RecentOperations */
/** @typedef {Picture & {stacks: Stacks, recent: RecentOperations[]}} Evidence */
/**
 * @typedef {Omit<AlertBrief, "culprit_ranks" | "waiting_ranks">
 *   & {culprits: number[], waiting: number[], evidence: Evidence}} Alert
 */
/** @typedef {{name: string, ranks: string}} Host */
/** @typedef {{ranks: string, worst: number, shares: number[]}} LatenessRow */
/** @typedef {{times: string[], rows: LatenessRow[]}} Lateness */

/** @typedef {Run & {picture: Picture, alerts: AlertBrief[], gaps: string[]}} RunDetail */
/** @typedef {{runs: Run[], next_offset: number | null, problem: string | null}} Runs */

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

/**
 * In MiB.
 * @typedef {object} Memory
 * @property {number} rank
 * @property {number} workers
 * @property {number} used
 * @property {number} limit
 * @property {boolean} is_cgroup
 * @property {number} shm_used
 * @property {number} shm_limit
 * @property {number | null} gpu_allocated
 * @property {number | null} gpu_reserved
 */

/**
 * @typedef {object} RankExtras
 * @property {number | null} pid
 * @property {string | null} phase
 * @property {string | null} heard_at
 * @property {Loader[]} loaders
 * @property {{data: number, compute: number, waiting: number} | null} time_split
 * @property {Memory | null} memory
 * @property {Operation[]} pending
 * @property {Operation[]} recent
 * @property {Stack[]} stacks
 * @property {Record<string, string>} versions
 * @property {string[]} gaps
 * @property {{type: string, message: string, location: Location | null} | null} error
 * @property {number | null} exit_code
 */

/** @typedef {Rank & RankExtras} RankDetail */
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
