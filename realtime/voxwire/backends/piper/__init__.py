"""Private. Piper voices, rendered in windows."""
