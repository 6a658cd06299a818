"""Private. Stored voices, and the recordings that they are made from."""
