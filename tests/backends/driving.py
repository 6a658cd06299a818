"""Runs a backend without an engine."""

import numpy as np

from voxwire.backends.base import Options, Voice
from voxwire.text.segments import Segment
from voxwire.tools.bench.peers import patches_alone


def patches_of(backend, text, voice=None, options=None, lead_s=0.0):
    voice = backend.prepare_voice(Voice()) if voice is None else voice
    return list(patches_alone(backend, backend.open(Segment(text), voice, options or Options(seed=0), lead_s)))


def audio_of(*args, **kwargs):
    return np.concatenate([patch.samples for patch in patches_of(*args, **kwargs)])
