"""A run for someone without a dashboard: as text, as one page, and read straight from a file."""
