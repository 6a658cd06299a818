"""Decodes what a session sends. libsndfile does the work where it can, since FFmpeg does the encoding."""

import io

import av
import numpy as np
import soundfile

_RAW_SUBTYPES = {"s16le": "PCM_16", "f32le": "FLOAT", "mulaw": "ULAW", "alaw": "ALAW"}


def decoded(packets, format_, sample_rate):
    """Return float samples at that rate."""
    if format_ == "opus":
        decoder = av.AudioCodecContext.create("opus", "r")  # FFmpeg's own, and not libopus
        decoder.sample_rate, decoder.layout = 48000, "mono"
        frames = [frame for packet in packets for frame in decoder.decode(av.Packet(packet))]
        return np.concatenate([frame.to_ndarray()[0] for frame in frames])[:: 48000 // sample_rate]
    raw = {"format": "RAW", "samplerate": sample_rate, "channels": 1, "subtype": _RAW_SUBTYPES.get(format_)}
    samples, rate = soundfile.read(io.BytesIO(b"".join(packets)), dtype="float32", **(raw if raw["subtype"] else {}))
    assert rate == sample_rate
    return samples


def sounds_ms(samples, sample_rate):
    """Return when each loud sound starts and ends. A dip of under 10 ms does not end one."""
    loud_ms = 1000 * np.flatnonzero(np.abs(samples) > 0.25) / sample_rate
    return [(run[0], run[-1]) for run in np.split(loud_ms, np.flatnonzero(np.diff(loud_ms) > 10) + 1) if run.size]
