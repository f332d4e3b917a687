"""A run for someone without a dashboard: as text, and read straight from a file."""
