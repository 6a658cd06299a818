"""The real engine on a virtual clock, at the scale of a GPU, against first come, first served."""
