"""Speech with no server: what the library, `voxwire say` and `voxwire batch` share."""
