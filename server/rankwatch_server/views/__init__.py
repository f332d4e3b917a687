"""Presents a verdict and a run's history in the shapes of the API."""
