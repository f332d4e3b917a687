"""``rankwatch run``: watches a command that knows nothing of rankwatch."""
