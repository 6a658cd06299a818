"""A model that costs only time, and says what it was given in a way that a test can read."""

import time
import weakref
from dataclasses import dataclass

import numpy as np

from voxwire.backends.base import Backend, Capabilities, Kind, Patch, Work
from voxwire.marks.timing import TimedViseme, TimedWord, Timing
from voxwire.text.words import words_of

RATE = 48000
PATCH_S = 0.16
VOICE = Kind("voice")
PREFILL = Kind("prefill", max_batch=8)


@dataclass(eq=False)
class FakeStream:
    text: str
    patches_left: int
    steady: Work
    next_work: Work
    words: list
    voice_steps: int


class FakeBackend(Backend):
    """One patch for each word. A word that is a number sets the patch's level, in hundredths.

    The words CRASH, NAN and RUNAWAY cause what they name. TONE is 500 Hz, and DRAG is slow to make.
    The voice "new" takes forty steps to prepare.
    """

    def __init__(
        self, fixed_s=0.0005, unit_s=0.0001, slots=64, max_batch=64, spend=time.sleep, clones=False, device="cpu"
    ):
        self.capabilities = Capabilities(
            "fake",
            "for tests",
            RATE,
            slots,
            ("default", "other"),
            frozenset({"inference_timesteps"} | ({"instructions"} if clones else set())),
            gives_timing=True,
            can_clone=clones,
            describes_in_brackets=clones,
            token_s=PATCH_S if clones else None,
            device=device,
        )
        self.fixed_s, self.unit_s, self._max_batch, self._spend = fixed_s, unit_s, max_batch, spend
        self.streams = set()
        self.is_shut_down = False
        self.opened = []
        self.prepared = []
        self.options = []
        self.batches = []

    def steady_work(self, options):
        return Work(Kind("patch", self._max_batch, options.inference_timesteps or 10), 1, PATCH_S)

    def prepare_voice(self, voice):
        self.prepared.append(weakref.ref(voice))
        return voice.name

    def open(self, segment, voice, options, lead_s=0.0):
        assert len(self.streams) < self.capabilities.slots
        stream = FakeStream(
            segment.spoken,
            len(segment.spoken.split()),
            self.steady_work(options),
            Work(PREFILL, 1),
            words_of(segment),
            40 * (voice == "new"),
        )
        self.streams.add(stream)
        self.opened.append(stream.text)
        self.options.append((voice, options))
        return stream

    def step(self, streams):
        (kind,) = {stream.next_work.kind for stream in streams}
        assert len(streams) <= kind.max_batch
        assert self.streams.issuperset(streams)
        self._spend((self.fixed_s + self.unit_s * len(streams)) * (1 if kind == PREFILL else kind.solver_steps / 10))
        if kind == VOICE:
            self._spend(0.04)
        if kind.name == "patch" and any(self._word(stream) == "CRASH" for stream in streams):
            raise RuntimeError("the model crashed")
        self.batches.append((kind.name, [stream.text for stream in streams]))
        return [self._patch(stream) for stream in streams]

    def close(self, stream):
        self.streams.remove(stream)

    def shut_down(self):
        self.is_shut_down = True

    def _word(self, stream):
        return stream.text.split()[-stream.patches_left].rstrip(".!")

    def _patch(self, stream):
        if not stream.next_work.audio_s:
            stream.next_work = Work(VOICE, 1) if stream.voice_steps else stream.steady
            stream.voice_steps -= 1
            return Patch(np.zeros(0, np.float32))
        word = self._word(stream)
        level = np.nan if word == "NAN" else int(word) / 100 if word.isdecimal() else 0.5
        if word == "TONE":
            level = 0.5 * np.cos(2 * np.pi * 500 * np.arange(round(PATCH_S * RATE)) / RATE)
        if word == "DRAG":
            self._spend(1.0)
        index = len(stream.text.split()) - stream.patches_left
        span_s = index * PATCH_S, (index + 1) * PATCH_S
        timing = Timing([TimedWord(w, *span_s) for w in stream.words[index : index + 1]], [TimedViseme("aa", *span_s)])
        stream.patches_left -= 1
        last = not stream.patches_left
        return Patch(np.full(round(PATCH_S * RATE), level, np.float32), last, last and word == "RUNAWAY", timing)


def levels(pcm):
    """What FakeBackend said, word by word."""
    samples = np.frombuffer(pcm, "<i2")
    patch = round(PATCH_S * RATE)
    return [round(100 * int(sample) / 32767) for sample in samples[patch // 2 :: patch]]


def words(seconds):
    """A text that FakeBackend speaks for about that long."""
    return "Go on and on. " * round(seconds / (4 * PATCH_S))
