"""What one diagnosis pass costs, and the views that are built from it."""
