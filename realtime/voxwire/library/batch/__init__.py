"""`voxwire batch`: a file of texts to a folder of audio."""
