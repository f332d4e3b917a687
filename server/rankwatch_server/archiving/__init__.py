"""What becomes of stored runs: export, the report, import, thinning and removal."""
