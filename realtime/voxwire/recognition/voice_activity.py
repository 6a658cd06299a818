"""Runs Silero VAD, which says how likely it is that a short window of audio holds a voice.

The graph is read from the files of the `silero-vad` package. Importing that package would import torch.
"""

from importlib.metadata import distribution
from pathlib import Path

import numpy as np

from voxwire.audio.pcm import Samples
from voxwire.base.onnx_sessions import cpu_session

VOICE_RATE = 16000
WINDOW_SAMPLES = 512
CONTEXT_SAMPLES = 64  # the end of the previous window, which the network reads again
MEMORY_SHAPE = (2, 128)
_GRAPH = "silero_vad/data/silero_vad.onnx"


class VoiceDetector:
    """Judges many streams at once. It computes on its caller's thread, without the interpreter's lock."""

    def __init__(self) -> None:
        self._session = cpu_session(Path(str(distribution("silero-vad").locate_file(_GRAPH))))
        self._rate = np.array(VOICE_RATE, np.int64)

    def judge(self, windows: Samples, memories: Samples) -> tuple[list[float], Samples]:
        """Take [streams, context + window] and the streams' memories in [2, streams, 128], which begin as zeros.

        Return each stream's probability of a voice, and the new memories.
        """
        chances, memories = self._session.run(None, {"input": windows, "state": memories, "sr": self._rate})
        return chances[:, 0].tolist(), memories
