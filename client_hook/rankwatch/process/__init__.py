"""What Python and Linux show of this process. Nothing here knows torch."""
