"""Private. A batched VoxCPM2 runtime."""
