"""One utterance: its text on the way to the engine, and its audio on the way back."""

import logging
import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

from voxwire.audio.playback import PlaybackClock
from voxwire.backends.base import Options, Voice
from voxwire.base.errors import RequestError
from voxwire.engine.core import Engine
from voxwire.engine.first_audio import FirstAudio
from voxwire.engine.job import Job, Progress
from voxwire.session.cache import MAX_CACHED_S, Cache, CachedAudio, CacheKey
from voxwire.session.marker import Marker
from voxwire.session.messages import Event, Speak, error_fields
from voxwire.session.outbox import Outbox
from voxwire.text.reader import Reader
from voxwire.text.segments import Segment

_log = logging.getLogger(__name__)

Reason = Literal["complete", "cancelled", "length_limit", "error"]

_SEGMENTS_AHEAD = 2  # the engine always has the next one at hand
_TAKEN_REPORT_S = 1.0
_REPLAY_AHEAD_S = 1.0  # resampling a whole cached utterance at once would keep other sessions waiting
_LATE_TEXT_S = 0.25  # a gap is the client's own if its text came with less audio than this in hand


@dataclass(frozen=True)
class ResolvedVoice:
    """Who speaks an utterance, and how."""

    voice: Voice
    options: Options
    first_audio: FirstAudio | None  # what will anchor the voice, if nothing does yet
    cache_key: CacheKey | None


class ServedUtterance:
    def __init__(
        self,
        id_: str,
        speak: Speak,
        engine: Engine,
        job: Job,
        reader: Reader,
        outbox: Outbox,
        marker: Marker,
        max_text_chars: int,
    ) -> None:
        self.id, self.job, self.outbox = id_, job, outbox
        self._engine, self._marker, self._max_text_chars = engine, marker, max_text_chars
        self._reader = reader
        self.parameters = speak.model_dump(exclude={"type", "text", "id"})  # for the log
        self._is_cast = False
        self._replay: deque[Progress] | None = None  # from the cache
        self._take: CachedAudio = []
        self._keep: Callable[[CachedAudio], None] | None = None  # while it may yet be cached
        self._text_error: RequestError | None = None  # what comes before it is still spoken
        self.has_stalled = False  # until more text comes
        self._segments_at_engine = 0
        self._hit_length_limit = False
        self.reason: Reason | None = None  # set when no more audio will be made
        self._error: RequestError | None = None
        self.is_announced = False

        self.text_at_s = -math.inf
        self._idle_since_s: float | None = None
        self._ready_at_s: float | None = None
        self._resumed_by_text_at_s = -math.inf
        self._answered_at_s = -math.inf
        self._first_made_s: float | None = None
        self._first_packet_s: float | None = None
        self._queue_s = self._compute_s = 0.0
        self._reported_taken_s = 0.0
        self._underruns = 0
        self.plays_until_s = -math.inf
        self.stopped_at_s: float | None = None  # how much had played when it was cancelled

    @property
    def text(self) -> str:
        return self._reader.text

    @property
    def waiting_for_text_since_s(self) -> float | None:
        if self.reason is not None or self._idle_since_s is None:
            return None
        return max(self._idle_since_s, self.text_at_s)

    @property
    def is_starting(self) -> bool:
        """The engine has its text, and has yet to give any audio."""
        return self.reason is None and self._segments_at_engine > 0 and not self.outbox.made_s

    @property
    def is_replaying(self) -> bool:
        return bool(self._replay)

    def cast(self, casting: ResolvedVoice, cache: Cache) -> None:
        self.job.voice, self.job.options, self.job.first_audio = casting.voice, casting.options, casting.first_audio
        self.parameters["seed"], self._is_cast = casting.options.seed, True
        if casting.cache_key and (take := cache.get(casting.cache_key)):
            self._replay, self.parameters["seed"] = deque(take), None
        elif casting.cache_key:
            self._keep = partial(cache.put, casting.cache_key)

    def append(self, text: str, now_s: float) -> None:
        if self._reader.is_complete:
            raise RequestError("invalid_request", "append came after the end of the text; use more: true, and end last")
        if (total := len(self.text) + len(text)) > self._max_text_chars:
            raise RequestError("too_large", f"the text has {total} characters, and the limit is {self._max_text_chars}")
        self._reader.append(text)
        self.has_stalled = False
        self.text_at_s = now_s

    def flush(self, now_s: float, is_end: bool) -> None:
        self._reader.flush(is_end)
        self.text_at_s = now_s

    def feed_engine(self, now_s: float) -> None:
        if not self._is_cast:
            if self._reader.is_complete:
                self._ready_at_s = self._ready_at_s or now_s  # Fetching its voice is part of its first packet.
            return
        if self._replay is not None:
            self._feed_from_cache(self._replay, now_s)
            return
        while self._segments_at_engine < _SEGMENTS_AHEAD and (segment := self._next_segment()):
            if self._ready_at_s is None:
                self._ready_at_s = now_s
            if not self._segments_at_engine:
                self._resumed_by_text_at_s = self.text_at_s
            self._segments_at_engine += 1
            self._engine.add_segment(self.job, segment)
            self._idle_since_s = None
        if self._segments_at_engine:
            return
        if self._text_error:
            self.finish("error", now_s, self._text_error)
        elif self._reader.is_complete:
            self.finish("length_limit" if self._hit_length_limit else "complete", now_s)
        elif self._idle_since_s is None:
            self._idle_since_s = now_s

    @staticmethod
    def accept_all(utterances: Sequence["ServedUtterance"], progresses: Sequence[Progress], now_s: float) -> None:
        """Give one patch to each of several utterances. That costs far less than giving them one by one."""
        Marker.add_all([utterance._marker for utterance in utterances], progresses)
        Outbox.add_all([utterance.outbox for utterance in utterances], [made.patch.samples for made in progresses])
        for utterance, progress in zip(utterances, progresses, strict=True):
            utterance._count(progress, now_s)

    def _count(self, progress: Progress, now_s: float) -> None:
        self._queue_s, self._compute_s = progress.queue_s, progress.compute_s
        self.release(now_s)
        self._segments_at_engine -= progress.patch.last
        self._hit_length_limit |= progress.patch.hit_length_limit
        if self._keep and self.outbox.made_s * self.job.speed <= MAX_CACHED_S:
            self._take.append(progress)
        else:
            self._keep, self._take = None, []

    def finish(self, reason: Reason, now_s: float, error: RequestError | None = None) -> None:
        """Stop making audio. What has been made still goes out, unless this is a cancellation."""
        if self.reason is None:
            self._engine.end(self.job)
            self.outbox.seal()
            if self._keep and self._take and reason == "complete":
                self._keep(self._take)
            self._keep, self._take, self._replay = None, [], None if self._replay is None else deque()
        if reason in ("cancelled", "error"):
            self._marker.stop()
        self.release(now_s)
        if reason == "cancelled":
            self.outbox.discard()
        if self.reason != "error":  # A failure is never hidden by a later cancel.
            self.reason, self._error = reason, error

    def release(self, now_s: float) -> None:
        """Let out the audio whose marks are ready."""
        self.outbox.released_s = self._marker.released_s
        if self._first_packet_s is None and self._ready_at_s is not None and self.outbox.has_first_packet:
            self._first_made_s = self._first_made_s or now_s - self._ready_at_s
            self._first_packet_s = now_s - self._ready_at_s if self.outbox.has_packet else None

    def take_marks(self) -> Event | None:
        if not self._marker.is_wanted:
            return None
        timed, levels = self._marker.take(), self.outbox.take_levels()
        if not (timed or levels["values"]):
            return None
        untimed = {"source": self._marker.source, "words": [], "visemes": []}
        return {"type": "marks", "id": self.id, **(timed or untimed), "levels": levels}

    def heard_text(self, played_s: float) -> str:
        if self.outbox.made_s and played_s >= self.outbox.made_s - 1e-3 and self.reason in ("complete", "length_limit"):
            played_s = math.inf
        return self.text[: self._marker.heard_chars(played_s)]

    def take_audio(self, max_ms: int, listener: PlaybackClock, ran_dry: bool, now_s: float) -> bytes:
        had_text = self._resumed_by_text_at_s < listener.dry_at_s - _LATE_TEXT_S
        # Once the engine has answered the latest text, any gap is ours.
        is_ours = had_text or self._resumed_by_text_at_s < self._answered_at_s
        self._underruns += ran_dry and is_ours and self.job.live
        self._answered_at_s = now_s
        before_s = self.outbox.taken_s
        packet = self.outbox.take(max_ms)
        listener.add(self.outbox.taken_s - before_s, now_s)
        self.plays_until_s = listener.dry_at_s
        is_at_engine = self.reason is None and self._replay is None
        if is_at_engine and self.outbox.taken_s - self._reported_taken_s >= _TAKEN_REPORT_S:
            self._reported_taken_s = self.outbox.taken_s
            self._engine.note_taken(self.job, self.outbox.taken_s)
        return packet

    def unplayed_s(self, now_s: float) -> float:
        """Of the audio that the client has."""
        return min(max(self.plays_until_s - now_s, 0.0), self.outbox.taken_s)

    def start_event(self) -> Event:
        audio = {"sample_rate": self.outbox.sample_rate, "format": "s16le", "ai_generated": True}
        return {"type": "start", "id": self.id, **audio}

    def done_event(self) -> Event:
        return done_event(self.id, self.reason or "cancelled", self._error, self.outbox.taken_s, self._timing())

    def _feed_from_cache(self, replay: deque[Progress], now_s: float) -> None:
        self._ready_at_s = self._ready_at_s or now_s
        while replay and not (self.outbox.has_packet and self.outbox.held_s >= _REPLAY_AHEAD_S):
            self.accept_all([self], [replay.popleft()], now_s)
        if not replay:
            self.finish("complete", now_s)

    def _next_segment(self) -> Segment | None:
        try:
            return None if self._text_error else self._reader.next_segment(self.has_stalled)
        except RequestError as error:
            self._text_error = error
        except Exception:  # Raised from a callback, it would leave the utterance hanging.
            _log.exception("reading a text failed")
            self._text_error = RequestError("internal", "the text could not be read; try normalize: false")
        return None

    def _timing(self) -> Event | None:
        if not self.outbox.taken_s or self._first_packet_s is None:
            return None
        first_sound_s = self.outbox.first_sound_s
        timing: Event = {
            "queue_ms": _ms(self._queue_s),
            "first_packet_ms": _ms(self._first_packet_s),
            "first_sound_ms": None if first_sound_s is None else _ms(self._first_packet_s + first_sound_s),
            "rtf": round(self._compute_s / self.outbox.made_s, 4),
            "underruns": self._underruns,
        }
        if self._marker.is_aligning:
            timing["align_ms"] = _ms(self._first_packet_s - (self._first_made_s or 0))
        return timing | ({} if self._replay is None else {"cached": True})


def done_event(
    id_: str, reason: Reason, error: RequestError | None, audio_s: float = 0.0, timing: Event | None = None
) -> Event:
    event = {"type": "done", "id": id_, "reason": reason, "audio_ms": round(audio_s * 1000), "timing": timing}
    return event | ({"error": error_fields(error)} if error else {})


def _ms(seconds: float) -> float:
    return round(seconds * 1000, 1)
