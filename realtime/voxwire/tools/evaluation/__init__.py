"""Private. `voxwire eval`: does a server say the words, and say them cleanly?"""
