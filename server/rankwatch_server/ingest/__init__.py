"""From a rank's socket to a checked report."""
