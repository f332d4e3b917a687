"""The sentences of alerts and of a run's status, in a file for each kind."""
