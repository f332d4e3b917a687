"""What becomes of stored runs: export, import, thinning and removal."""
