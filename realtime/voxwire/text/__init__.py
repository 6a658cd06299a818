"""Private. Prepares text for a model."""
