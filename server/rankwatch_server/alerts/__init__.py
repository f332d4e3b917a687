"""Turns findings into alerts that fire, change and resolve."""
