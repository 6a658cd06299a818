"""Times words and visemes by listening to the audio as it arrives, and following the text through it.

The sound network says what is heard in each frame, and a search finds where in the text that frame most likely is.
Words come from that path. A viseme comes from the sound with the text's help, so it stays right if the two differ.
"""

import math
import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from functools import cache, partial

import numpy as np

from voxwire.audio.pcm import Samples
from voxwire.marks import visemes
from voxwire.marks.bands import BANDS, POWER_OF_LEVEL, BandMeter
from voxwire.marks.chain import VISEMES, Chain, expected_visemes, mixes
from voxwire.marks.network import CONTEXT_FRAMES, DELAY_FRAMES, WIDTH, SoundNetwork
from voxwire.marks.search import PathSearch
from voxwire.marks.source import MarkSource, Pace, Tracker, look_ahead_s
from voxwire.marks.spelling import guess_sounds
from voxwire.marks.timing import TimedViseme, TimedWord, Timing
from voxwire.marks.worker import MarkWorker
from voxwire.text.segments import Segment
from voxwire.text.words import words_of

_MAX_RUN_FRAMES = 64  # A long patch is taken in pieces, so that its first audio need not wait for the rest.
_SHORT_RUN_FRAMES = 20  # Runs up to this long share one batch, and longer runs another.
_SILENT, _CLOSED = VISEMES.index(visemes.SILENCE), VISEMES.index("PP")
_CLOSING_FRAMES = 2  # After a pause, the lips close this long before anything is heard.
_SURE_SHARE = 0.3  # of a word's expected rest, because an end that is set too late holds the next word back
# The text adds this to its visemes' log-probabilities. It adds the lesser amount once the audio has surprised it.
_TRUSTED_BONUS, _DOUBTED_BONUS = 4.0, 0.25
_USUAL_SURPRISE, _FULL_SURPRISE, _SURPRISE_MEMORY_S = 0.4, 0.75, 0.5
_FIRST_PACKET_S, _WORKER_TIME_S = 0.08, 0.05
_STREAMS_AT_ONCE = 64
_TRIAL_TEXT = "A sentence of about this length shows what it costs to follow one stream among several."
_TRIAL_STREAMS, _TRIAL_PATCHES, _TRIAL_PATCH_S, _TRIAL_RATE = 4, 8, 0.16, 48000

_network = cache(SoundNetwork)


def followed_source() -> MarkSource:
    """Return a source that follows on a thread of its own, all the streams of a step together."""
    worker = MarkWorker("voxwire-follower", _STREAMS_AT_ONCE)
    track = partial(Follower, worker=worker)
    return MarkSource(Follower.source, track, _measure_rtf(), _FIRST_PACKET_S, _WORKER_TIME_S, lambda: worker.cpu_s)


def lazily_followed_source() -> MarkSource:
    """Return a source that only measures the audio, until an interruption asks how far the text has come."""
    _network()
    return MarkSource(Follower.source, Follower)


@cache
def _measure_rtf() -> float:
    followers = [Follower(Segment(_TRIAL_TEXT), _TRIAL_RATE, Pace()) for _ in range(_TRIAL_STREAMS)]
    noise = np.random.default_rng(0).normal(0, 0.1, round(_TRIAL_PATCH_S * _TRIAL_RATE)).astype(np.float32)
    costs_s = []
    for _ in range(_TRIAL_PATCHES):
        started_s = time.perf_counter()
        Follower.hear_all(followers, [noise] * len(followers))
        Follower.work_all([follower for follower in followers if follower.prepare()])
        for follower in followers:
            follower.advance()
        costs_s.append(time.perf_counter() - started_s)
    return min(costs_s) / _TRIAL_STREAMS / _TRIAL_PATCH_S


class Follower(Tracker):
    """Follows one segment. Hearing a patch only measures it, `work_all` searches it, and `advance` marks it."""

    source = "followed"

    def __init__(self, segment: Segment, sample_rate: int, pace: Pace, worker: MarkWorker | None = None) -> None:
        self._segment, self._sample_rate, self._pace, self.worker = segment, sample_rate, pace, worker
        self._meter = BandMeter(sample_rate)
        self._heard_samples = 0
        self._levels = bytearray(CONTEXT_FRAMES * BANDS)  # of the frames that no run has taken, and their context
        # `prepare` sets these and `prepared_s`, which are all that a run knows of the audio.
        self._run_levels = b""
        self._is_last_run = False
        self._taken_frames = 0
        self._progress: _Progress | None = None

    @classmethod
    def hear_all(cls, trackers: Sequence["Follower"], patches: Sequence[Samples]) -> None:
        measured = BandMeter.measure_all([tracker._meter for tracker in trackers], patches)
        for tracker, samples, levels in zip(trackers, patches, measured, strict=True):
            tracker._heard_samples += samples.size
            tracker._levels += levels

    @property
    def is_done(self) -> bool:
        return self._is_last_run

    def prepare(self) -> bool:
        waiting = len(self._levels) // BANDS - CONTEXT_FRAMES
        frames = min(waiting, _MAX_RUN_FRAMES)
        self._taken_frames += frames
        end_s = (
            self._heard_samples / self._sample_rate if frames == waiting else self._taken_frames * self._meter.frame_s
        )
        is_last = self.has_ended and frames == waiting
        if (end_s, is_last) == (self.prepared_s, self._is_last_run):
            return False
        self._run_levels = bytes(self._levels[: (CONTEXT_FRAMES + frames) * BANDS]) if frames else b""
        del self._levels[: frames * BANDS]
        self.prepared_s, self._is_last_run = end_s, is_last
        return True

    @classmethod
    def work_all(cls, trackers: Sequence["Follower"]) -> None:
        by_length = defaultdict[bool, list[tuple[_Progress, Samples]]](list)  # A batch costs as much as its longest.
        for tracker in trackers:
            if not tracker._progress:
                tracker._progress = _Progress(tracker._segment, tracker._meter.frame_s, tracker._pace)
            if tracker._run_levels:
                powers = POWER_OF_LEVEL.take(np.frombuffer(tracker._run_levels, np.uint8)).reshape(-1, BANDS)
                by_length[len(powers) > _SHORT_RUN_FRAMES].append((tracker._progress, powers))
                tracker._run_levels = b""
        for batch in by_length.values():
            _Progress.listen_all(*zip(*batch, strict=True))

    def advance(self) -> Timing:
        if self._run_levels or not self._progress:
            self.work_all([self])
        return self._mark(self.look_ahead_s)

    def catch_up(self, played_s: float) -> Timing:
        self.look_ahead_s, words = look_ahead_s(math.inf), list[TimedWord]()
        while self.settled_s < played_s and self.prepare():
            words += self.advance().words
        return Timing(words + (self.stop_looking_ahead().words if self.settled_s < played_s else []))

    def stop_looking_ahead(self) -> Timing:
        return self._mark(0.0)

    def _mark(self, ahead_s: float) -> Timing:
        if not self._progress:
            return Timing()
        timing = self._progress.mark(self.prepared_s - (0 if self.is_done else ahead_s), self.prepared_s, self.is_done)
        self.settled_s = self._progress.marked_s
        return timing


class _Progress:
    """How far the audio has come through a segment's text, and how much of that has been marked."""

    def __init__(self, segment: Segment, frame_s: float, pace: Pace) -> None:
        self._words, self._frame_s, self._pace = words_of(segment), frame_s, pace
        self._chain = Chain(self._words, [guess_sounds(word.said) for word in self._words])
        self._search = PathSearch(self._chain.columns, self._chain.moves)
        self._memory = np.zeros((2, 1, WIDTH), np.float32)
        # From `_first_frame` on, as the search's path is. The network's first rows are for the silence before frame 0.
        self._first_frame = -DELAY_FRAMES
        self._viseme_fits: Samples = np.zeros((0, len(VISEMES)), np.float32)
        self._shape = _SILENT
        self._surprise = 0.0  # by how much other visemes have lately fitted better than the text's, for each frame
        self._marked_words = 0
        self._words_end_s = self.marked_s = 0.0

    @staticmethod
    def listen_all(progresses: Sequence["_Progress"], powers: Sequence[Samples]) -> None:
        fits, memories = _network().hear(powers, np.concatenate([own._memory for own in progresses], 1), mixes())
        lengths = [len(own) - CONTEXT_FRAMES + DELAY_FRAMES for own in powers]
        PathSearch.advance_all([own._search for own in progresses], fits, lengths, DELAY_FRAMES)
        for index, (own, length) in enumerate(zip(progresses, lengths, strict=True)):
            own._memory = memories[:, index : index + 1]
            rows = np.concatenate([own._viseme_fits[:-DELAY_FRAMES], fits[index, :length, : len(VISEMES)]])
            own._viseme_fits = rows[-len(own._search.path) :]

    def mark(self, until_s: float, heard_s: float, is_complete: bool) -> Timing:
        """Return the marks that begin before `until_s`, and have not been given yet."""
        if until_s < heard_s:
            until_s = int(until_s / self._frame_s) * self._frame_s
        if until_s <= self.marked_s and not is_complete:
            return Timing()
        self._search.trace(is_complete)
        timing = Timing(self._mark_words(until_s, is_complete), self._mark_visemes(until_s))
        marked = min(int(until_s / self._frame_s + 1e-6) - self._first_frame, len(self._search.path))
        self._search.forget(marked)
        self._first_frame += marked
        self._viseme_fits, self.marked_s = self._viseme_fits[marked:], until_s
        return timing

    def _mark_words(self, until_s: float, is_complete: bool) -> list[TimedWord]:
        path, timed = self._search.path, list[TimedWord]()
        for index in range(self._marked_words, len(self._words)):
            enter, leave = self._chain.spans[index]
            first, last = bisect_left(path, enter), bisect_left(path, leave)
            start_s, end_s = (self._first_frame + first) * self._frame_s, (self._first_frame + last) * self._frame_s
            if not is_complete and (first == len(path) or start_s >= until_s):
                break
            if last == len(path) and not is_complete:
                end_s += _SURE_SHARE * (leave - path[-1] - 1) * self._pace.speech_s / self._pace.sounds / 2
            elif first < last:
                self._pace.speech_s += end_s - start_s
                self._pace.sounds += (leave - enter) / 2
            if is_complete:  # A word that was never heard still gets a mark.
                start_s = min(start_s, until_s - (len(self._words) - index) * self._frame_s)
            # The audio before `marked_s` has left, and a mark may not begin in it.
            start_s = max(start_s, self.marked_s, self._words_end_s)
            self._words_end_s = max(end_s, start_s + self._frame_s)
            timed.append(TimedWord(self._words[index], start_s, self._words_end_s))
        self._marked_words += len(timed)
        return timed

    def _mark_visemes(self, until_s: float) -> list[TimedViseme]:
        shapes = self._choose_shapes(until_s - self.marked_s)
        timed, shape, start_s = list[TimedViseme](), self._shape, self.marked_s
        for frame, heard in enumerate(shapes):
            if (frame_start_s := (self._first_frame + frame) * self._frame_s) >= until_s - 1e-6:
                break
            if heard == _SILENT and _CLOSED in shapes[frame + 1 : frame + 1 + _CLOSING_FRAMES]:
                heard = _CLOSED
            if heard != shape:
                if frame_start_s > start_s + 1e-6:
                    timed.append(TimedViseme(VISEMES[shape], start_s, start_s := frame_start_s))
                shape = heard
        self._shape = shape
        return [*timed, TimedViseme(VISEMES[shape], start_s, until_s)] if until_s > start_s else timed

    def _choose_shapes(self, new_s: float) -> list[int]:
        """Return each frame's viseme. The less the audio has agreed with the text, the less the text counts."""
        fits, expected = self._viseme_fits, expected_visemes().take(self._chain.columns.take(self._search.path), 0)
        if not len(fits):
            return []
        best = np.maximum.reduce
        surprises = best(fits, 1) - best(fits + _TRUSTED_BONUS * expected, 1) + _TRUSTED_BONUS
        self._surprise += (sum(surprises.tolist()) / len(fits) - self._surprise) * min(1, new_s / _SURPRISE_MEMORY_S)
        doubt = min(max((self._surprise - _USUAL_SURPRISE) / (_FULL_SURPRISE - _USUAL_SURPRISE), 0), 1)
        bonus = _TRUSTED_BONUS + doubt * (_DOUBTED_BONUS - _TRUSTED_BONUS)
        shapes: list[int] = (fits + bonus * expected).argmax(1).tolist()
        return shapes
