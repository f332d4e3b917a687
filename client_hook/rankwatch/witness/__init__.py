"""Looks at a rank from outside, on its own host. Any rankwatch process can, and it only reads."""
