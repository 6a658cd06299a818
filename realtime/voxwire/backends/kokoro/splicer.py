"""Joins a segment's clauses into one stretch of audio, and times its words and visemes by the model's durations."""

from collections import deque
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from voxwire.audio.pcm import AUDIBLE_LEVEL
from voxwire.backends.base import Patch
from voxwire.backends.kokoro.phonemes import Transcript
from voxwire.backends.kokoro.renderer import FRAME_S, SAMPLE_RATE, Frames, Rendered
from voxwire.backends.phoneme_timing import timing_of
from voxwire.marks.timing import TimedWord
from voxwire.text.words import Word

_LEAD_IN_S, _CLAUSE_PAUSE_S = 0.04, 0.2  # the silence that is kept on each side of a cut
_MAX_PEAK = 0.98  # A few voices go past full scale.
_MAX_EARLY_FRAMES, _EDGE_FRAMES = 5, 2
_SENTENCE_ENDS, _PAUSES = tuple(".!?…"), ",;:.!?…—"


class Splicer:
    """For one segment. The silence before its first clause is left for the engine to trim."""

    def __init__(self, words: Iterable[Word]) -> None:
        self._unmarked = deque(words)
        self._made_samples = 0

    def patch(self, clause: Transcript, rendered: Rendered, is_last: bool) -> Patch:
        samples, start, end = rendered.samples, 0, rendered.samples.size
        levels = np.abs(samples)
        if (audible := np.flatnonzero(~(levels <= AUDIBLE_LEVEL))).size:  # A NaN must pass, and be reported.
            if self._made_samples:
                start = max(start, int(audible[0]) - round(_LEAD_IN_S * SAMPLE_RATE))
            if not clause.symbols.rstrip('"”)').endswith(_SENTENCE_ENDS):
                end = min(end, int(audible[-1]) + round(_CLAUSE_PAUSE_S * SAMPLE_RATE))
        from_s = self._made_samples / SAMPLE_RATE
        self._made_samples += end - start
        to_s = self._made_samples / SAMPLE_RATE
        heard_s = FRAME_S * _heard_frames(clause.symbols, rendered.frames_per_token) + from_s - start / SAMPLE_RATE
        timing = timing_of(clause.sounds, clause.owners, [from_s, *heard_s.clip(from_s, to_s).tolist(), to_s])
        timing.words = list(self._each_once(timing.words))
        if is_last:
            timing.words += [TimedWord(word, to_s, to_s) for word in self._unmarked]
        gain = _MAX_PEAK / max(_MAX_PEAK, float(levels.max()))
        return Patch(samples[start:end] * np.float32(gain), is_last, timing=timing)

    def _each_once(self, words: list[TimedWord]) -> Iterator[TimedWord]:
        """A word that was cut in two is marked in its first part. One that no symbol matched takes no time."""
        for timed in words:
            while self._unmarked and self._unmarked[0].start <= timed.word.start:
                word = self._unmarked.popleft()
                yield timed if word == timed.word else TimedWord(word, timed.start_s, timed.start_s)


def _heard_frames(symbols: str, frames_per_token: Frames) -> NDArray[np.int64]:
    """Return the frame in which each symbol is first heard, and that in which the last one ends.

    Measured against the audio, Kokoro says each symbol during the frames of the token before it. The frames of the last
    symbol before a pause are silent but for the first few, and so are all but the last few of the opening pad's.
    """
    before = frames_per_token[:-1]
    own_starts = np.cumsum(before)
    starts = own_starts - np.minimum(before, _MAX_EARLY_FRAMES)
    starts[0] = own_starts[0] - min(before[0], _EDGE_FRAMES)
    is_pause = np.array([*(symbol in _PAUSES for symbol in symbols), True])
    heard: NDArray[np.int64] = np.where(is_pause, own_starts - before + np.minimum(before, _EDGE_FRAMES), starts)
    return np.maximum.accumulate(heard)
