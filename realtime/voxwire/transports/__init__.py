"""Private. Bytes to messages and back, with no policy."""
