"""Checks and measures VoxCPM2 on a GPU, with nothing installed but torch, Triton, numpy and safetensors."""
