"""Plugins for agent frameworks. `pipecat` and `livekit` are public, and each needs the extra of its name."""
