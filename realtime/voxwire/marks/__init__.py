"""Private. When each word and mouth shape happens in the audio."""
