"""Runs, alerts and history in a database, through SQLAlchemy."""
