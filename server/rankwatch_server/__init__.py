"""The rankwatch server: takes the ranks' reports, judges each run, and shows the verdict."""
