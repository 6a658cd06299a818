"""Translates Wyoming, the protocol in which Home Assistant asks for speech."""
