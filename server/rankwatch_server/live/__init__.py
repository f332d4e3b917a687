"""The runs that are going on: their reports in, their verdicts out."""
