"""Reads torch's Flight Recorder, for the live hook and for dumps in files."""
