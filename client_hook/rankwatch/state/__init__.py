"""What the job's threads write, and the hook's thread reads."""
