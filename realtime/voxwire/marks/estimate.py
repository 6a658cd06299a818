"""Times for a model that gives none, found without delaying its audio.

The spelling predicts a run of sounds, each loud or quiet, dull or hissing. Following that run through the audio so
far shows which word has been reached. It never hears the future, so it errs by more than an aligner does.
"""

import math
from dataclasses import dataclass

import numpy as np

from voxwire.audio.pcm import Samples
from voxwire.marks import visemes
from voxwire.marks.timing import TimedWord, Timing
from voxwire.marks.trellis import NEVER, Scores, Trellis
from voxwire.text.words import Word

_FRAME_S = 0.02
_STATES_PER_SOUND = 3  # several in a row make very short and very long sounds unlikely
_TRUST = 0.6  # neighbouring frames are far from independent
_SPEECH_DB = -20.0  # assumed until something louder is heard
_HISS_HZ, _MURMUR_HZ = 3500, 500
# Mean and deviation of: dB below the loudest frame so far; dB of hiss, and dB above a murmur, against the whole.
_SOUNDS: dict[str | None, tuple[tuple[float, ...], tuple[float, ...]]] = {
    "sil": ((-42, -12, -5), (6, 9, 6)),
    "vowel": ((-10, -24, -6), (8, 10, 6)),
    "hum": ((-14, -29, -10), (10, 10, 7)),
    "hiss": ((-17, -3, -2), (10, 6, 3)),
    "stop": ((-22, -15, -6), (11, 12, 6)),
    None: ((-14, -20, -6), (11, 13, 7)),
}
_SOUND_OF_VISEME = (
    dict.fromkeys(["aa", "E", "I", "O", "U", "RR"], "vowel")
    | dict.fromkeys(["DD", "kk", "PP", "FF", "TH"], "stop")
    | {"nn": "hum", "SS": "hiss", "CH": "hiss", "sil": "sil"}
)
_MEANS, _DEVIATIONS = np.array(list(_SOUNDS.values()), np.float32).transpose(1, 0, 2)
_QUIETEST_DB = -45.0
_PAUSE_CHANCE, _PUNCTUATED_PAUSE_CHANCE = 0.03, 0.6
_SURE_SHARE = 0.8  # of a word's expected rest: an end set too late would hold the next word back


@dataclass
class Pace:
    """Shared by an utterance's segments, so that later ones know how fast this voice speaks."""

    speech_s: float = 0.8
    sounds: float = 10.0

    @property
    def sound_s(self) -> float:
        return min(max(self.speech_s / self.sounds, 0.07), 0.2)  # each state takes at least a frame


class Estimator:
    """For one segment. Listening is cheap, and nothing is searched until `timing` is asked for."""

    def __init__(self, words: list[Word], sample_rate: int, pace: Pace) -> None:
        self._words, self._pace = words, pace
        self._frame_samples = round(_FRAME_S * sample_rate)
        self._recent: Samples = np.zeros(self._frame_samples, np.float32)
        self._heard_samples = 0
        self._unsearched: list[Scores] = []
        self._loudest_db = _SPEECH_DB
        self._is_complete = False
        self._chain: _Chain | None = None
        self._placed = 0
        self._placed_until_s = 0.0

    def hear(self, samples: Samples, is_last: bool) -> None:
        """A frame is judged as soon as it begins, since its audio may leave at once."""
        size, self._is_complete = self._frame_samples, is_last
        recent = np.concatenate([self._recent, samples])
        starts = np.arange(size + -self._heard_samples % size, recent.size, size)
        self._recent, self._heard_samples = recent[-size:].copy(), self._heard_samples + samples.size
        if starts.size:
            frames = np.lib.stride_tricks.sliding_window_view(recent, size)[np.minimum(starts, recent.size - size)]
            self._unsearched.append(self._features(frames))

    def timing(self) -> Timing:
        """What begins in the audio heard since the last call."""
        chain = self._chain = self._chain or _Chain(self._words, self._pace.sound_s)
        first = chain.trellis.frames
        for features in self._unsearched:
            distances = (features[:, None] - _MEANS) / _DEVIATIONS
            fits = -_TRUST * (0.5 * np.minimum(distances**2, 9) + np.log(_DEVIATIONS)).sum(-1)
            chain.trellis.advance(fits[:, chain.sounds])
        self._unsearched.clear()
        path, timing = chain.trellis.path(self._is_complete), Timing()
        for frame in range(first, len(path)):
            timing.add_viseme(chain.visemes[path[frame]], frame * _FRAME_S, (frame + 1) * _FRAME_S)

        reached = int(path[-1]) if len(path) else 0
        for word, (enter, leave) in list(zip(self._words, chain.spans, strict=True))[self._placed :]:
            if reached < enter and not self._is_complete:
                break
            start_s, end_s = (float(frame) * _FRAME_S for frame in np.searchsorted(path, [enter, leave]))
            if reached < leave and not self._is_complete:
                end_s += _SURE_SHARE * (leave - reached - 1) * self._pace.sound_s / _STATES_PER_SOUND
            # Audio before `first` has left, and a mark may not begin in it.
            start_s = max(start_s, first * _FRAME_S, self._placed_until_s)
            if self._is_complete:
                start_s = min(start_s, max(len(path) - 1, first) * _FRAME_S)
            self._placed_until_s = max(end_s, start_s + _FRAME_S)
            timing.words.append(TimedWord(word, start_s, self._placed_until_s))
            self._placed += 1
        if self._is_complete and len(path) > first:
            self._pace.speech_s += _FRAME_S * sum(chain.visemes[state] != visemes.SILENCE for state in path)
            self._pace.sounds += sum(leave - enter for enter, leave in chain.spans) / _STATES_PER_SOUND
        return timing

    def _features(self, frames: Samples) -> Scores:
        level_db = 10 * np.log10(np.mean(frames**2, 1) + 1e-10)
        loudest_db = np.maximum.accumulate(np.maximum(level_db, self._loudest_db))
        self._loudest_db = float(loudest_db[-1])
        power = np.abs(np.fft.rfft(frames * np.hanning(self._frame_samples))) ** 2 + 1e-12
        shares = [power[:, round(hz * _FRAME_S) :].sum(1) / power.sum(1) for hz in (_HISS_HZ, _MURMUR_HZ)]
        features = [np.maximum(level_db - loudest_db, _QUIETEST_DB), *(10 * np.log10(share) for share in shares)]
        return np.stack(features, 1).astype(np.float32)


class _Chain:
    """The states of a segment: its words' sounds, with a pause, which may be skipped, before and after each word."""

    def __init__(self, words: list[Word], sound_s: float) -> None:
        advance = _STATES_PER_SOUND * _FRAME_S / sound_s
        shapes: list[str | None] = [visemes.SILENCE]
        moves = [(0.9, 0.0, 0.0)]
        self.spans: list[tuple[int, int]] = []
        pause_chance = 0.0
        for word in words:
            states = [shape for shape in visemes.of_spelling(word.said) for _ in range(_STATES_PER_SOUND)]
            self.spans.append((len(shapes), len(shapes) + len(states)))
            moves.append((1 - advance, 0.1, advance * (1 - pause_chance)))
            moves += [(1 - advance, advance, 0.0)] * (len(states) - 1)
            pause_chance = _PAUSE_CHANCE if word.said[-1].isalnum() else _PUNCTUATED_PAUSE_CHANCE
            moves.append((0.9, advance * pause_chance, 0.0))
            shapes += [*states, visemes.SILENCE]
        logs = np.array([[math.log(chance) if chance else NEVER for chance in move] for move in moves], np.float32)
        self.trellis = Trellis(*logs.T)
        self.sounds = np.array([list(_SOUNDS).index(_SOUND_OF_VISEME.get(shape or "")) for shape in shapes])
        # Where the spelling tells nothing, the mouth opens and narrows at the pace of syllables.
        self.visemes = [shape or ("DD", "aa", "E")[i // _STATES_PER_SOUND % 3] for i, shape in enumerate(shapes)]
