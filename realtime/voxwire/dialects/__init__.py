"""The wire formats. Each one translates between its messages and a session's commands and events."""
