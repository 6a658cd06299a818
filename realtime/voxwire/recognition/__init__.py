"""Private. Finds out what a recording says, and how far that is from what it should."""
