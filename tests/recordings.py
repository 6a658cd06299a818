"""Recordings in the forms that people have them, and a decoder for what the server sends."""

import base64
import io

import av
import numpy as np

from voxwire.audio.encode import Pipe
from voxwire.audio.pcm import to_s16le
from voxwire.audio.wav import wav_bytes


def speech_like(seconds=3.0, rate=48000, pitch_hz=200):
    """Bursts of a tone, with pauses between."""
    time_s = np.arange(round(seconds * rate)) / rate
    return (0.5 * np.sin(2 * np.pi * pitch_hz * time_s) * np.maximum(0, np.sin(4 * np.pi * time_s))).astype(np.float32)


def wav(samples=None, rate=48000):
    return wav_bytes(to_s16le(speech_like() if samples is None else samples), rate)


def data_uri(content):
    return "data:audio/wav;base64," + base64.b64encode(content).decode()


def encoded(muxer, codec, rate=48000, layout="mono", samples=None, has_cover=False, can_seek=True):
    file = io.BytesIO() if can_seek else Pipe()
    with av.open(file, "w", format=muxer) as container:
        stream = container.add_stream(codec, rate, layout=layout)
        if has_cover:
            cover = container.add_stream("mjpeg", width=32, height=32, pix_fmt="yuvj420p")
            cover.disposition = av.stream.Disposition.attached_pic.value
            container.mux([*cover.encode(av.VideoFrame(32, 32, "yuvj420p")), *cover.encode(None)])
        samples = speech_like(rate=rate) if samples is None else samples
        planes = samples if samples.ndim == 2 else np.stack([samples] * (2 if layout == "stereo" else 1))
        frame = av.AudioFrame.from_ndarray(planes, format="fltp", layout=layout)
        frame.sample_rate, frame.pts = rate, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return file.getvalue() if can_seek else file.drain()


def samples_in(content):
    """And their rate."""
    with av.open(io.BytesIO(content)) as container:
        to_float = av.AudioResampler("flt", "mono")
        frames = [mono for frame in container.decode(audio=0) for mono in to_float.resample(frame)]
    return np.concatenate([frame.to_ndarray()[0] for frame in frames]), frames[0].sample_rate


def pitch_hz(samples, rate):
    return np.abs(np.fft.rfft(samples)).argmax() * rate / samples.size
