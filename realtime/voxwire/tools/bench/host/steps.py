"""The simulated device's steps, which both the real server and the bare one wait for."""

PATCH_SAMPLES = 7680
MAX_BATCH = 128  # as VoxCPM2's
FIXED_S, PER_STREAM_S = 0.010, 0.0002


def step_s(streams: int) -> float:
    return FIXED_S + PER_STREAM_S * streams
