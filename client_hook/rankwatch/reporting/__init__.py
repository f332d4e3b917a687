"""The hook's own thread, and the reports that it builds."""
