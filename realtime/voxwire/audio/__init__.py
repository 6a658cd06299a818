"""Private. Sample formats, rates and playback time."""
