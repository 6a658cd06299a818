"""Private. Compares our VoxCPM2 runtime with the `voxcpm` package."""
