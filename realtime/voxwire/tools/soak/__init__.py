"""Callers who behave and callers who do not, against a server of its own on loopback."""
