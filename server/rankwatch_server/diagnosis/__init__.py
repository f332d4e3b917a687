"""From a run's snapshot to its verdict. Nothing here reads a clock, a file or a socket."""
