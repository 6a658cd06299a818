"""Measures and checks voxwire. Nothing here is needed to serve speech."""
