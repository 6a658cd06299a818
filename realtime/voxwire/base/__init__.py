"""Errors, and the few things that every layer needs."""
