"""Follows an utterance: its text on the way to the engine, its audio on the way back, and what is kept after."""

import logging
import math
from collections import OrderedDict, deque
from collections.abc import Callable, Sequence
from enum import Enum, auto
from functools import partial

import numpy as np

from voxwire.base.clock import Cancellable
from voxwire.base.errors import Reason, RequestError
from voxwire.engine.core import Engine
from voxwire.engine.job import Job, Progress, SpeakerChange
from voxwire.marks.faces import FaceAnimator
from voxwire.monitoring.metrics import UtteranceTiming
from voxwire.session.cache import MAX_CACHED_S, Cache, CachedAudio
from voxwire.session.cast import Cast, ResolvedVoice, VoiceLookup
from voxwire.session.commands import Speak
from voxwire.session.events import Cancelled, Done, Marks
from voxwire.session.host_load import usual_host_rtf
from voxwire.session.incoming import IncomingText
from voxwire.session.marker import Marker
from voxwire.session.outbox import MAX_REWIND_S, Outbox
from voxwire.session.playout import Playhead, Playout
from voxwire.text.segments import Segment

_log = logging.getLogger(__name__)

_SEGMENTS_AHEAD = 4  # so that the engine has the next segments, and can plan the seconds ahead
_TAKEN_REPORT_S = 1.0
_REPLAY_AHEAD_S = 1.0  # resampling a whole cached utterance at once would keep other sessions waiting
_FACE_AHEAD_MS = 300  # past the next packet. Frames for all the audio in hand would flood a call's data channel.
_LATE_TEXT_S = 0.25  # A gap is the client's fault if its text came with less audio than this buffered.
# Past these, a history forgets its oldest entries.
_MAX_IDS = 10_000
_MAX_UTTERANCES = 256
_MAX_TEXT_CHARS = 500_000


class UtteranceState(Enum):
    """Where an utterance's audio is coming from."""

    FINDING_VOICE = auto()
    GENERATING = auto()
    REPLAYING = auto()  # from the cache
    FINISHED = auto()  # no more audio will be made, though some may still be waiting to leave


class ServedUtterance:
    """Gives the engine a few segments at a time, and gathers the audio, marks and timing that come back."""

    def __init__(
        self, id_: str, speak: Speak, engine: Engine, incoming: IncomingText, outbox: Outbox, marker: Marker
    ) -> None:
        self.id, self.speak, self.incoming, self.outbox = id_, speak, incoming, outbox
        self._engine, self._marker = engine, marker
        self._job: Job | None = None  # only while generating: a finished utterance must not keep a deleted voice alive
        self._cast: Cast | None = None  # likewise
        self._speaker: ResolvedVoice | None = None  # likewise; that of the latest segment
        self.voice_lookup: Cancellable | None = None  # while it is under way
        self.wanted_lookup: VoiceLookup | None = None  # for the session to start
        self._uncast: Segment | None = None  # it waits for its voice to be found
        self.seed = speak.seed  # the one that was used, for the log
        self.state = UtteranceState.FINDING_VOICE
        self._face = FaceAnimator(speak.face.format, speak.face.fps) if speak.face else None
        self.host_rtf = usual_host_rtf(speak, engine.capabilities.sample_rate)
        self._replay = deque[Progress]()  # from the cache
        self._is_from_cache = False
        self._made: CachedAudio = []
        self._keep: Callable[[CachedAudio], None] | None = None  # while it may yet be cached
        self._text_error: RequestError | None = None  # what comes before it is still spoken
        self._segments_at_engine = 0
        self._hit_length_limit = False
        self._reason: Reason = "cancelled"  # why it is finished, once it is
        self._error: RequestError | None = None
        self.is_announced = False

        self._idle_since_s: float | None = None
        self._ready_at_s: float | None = None
        self._resumed_by_text_at_s = -math.inf
        self._answered_at_s = -math.inf
        self._first_made_s: float | None = None
        self._first_packet_s: float | None = None
        self._queue_s = self._compute_s = 0.0
        self._reported_taken_s = 0.0
        self._padded_s = self._padded_until_s = 0.0  # silence for the codec, of which the engine knows nothing
        self._underruns = 0
        self.playhead = Playhead()

    @property
    def text(self) -> str:
        return self.incoming.reader.text

    @property
    def waiting_for_text_since_s(self) -> float | None:
        if self.is_finished or self._idle_since_s is None:
            return None
        return max(self._idle_since_s, self.incoming.came_at_s)

    @property
    def is_starting(self) -> bool:
        """Whether the engine has text to speak, and has yet to give any audio."""
        return not self.is_finished and self._segments_at_engine > 0 and not self.outbox.made_s

    @property
    def is_finished(self) -> bool:
        return self.state is UtteranceState.FINISHED

    def begin(self, job: Job, found: ResolvedVoice, cast: Cast, cache: Cache) -> None:
        """Start to make the audio, or to replay it from the cache. Call this once the voice has been found."""
        key = found.cache_key
        if key and (audio := cache.get(key)):
            self.state, self._is_from_cache, self.seed = UtteranceState.REPLAYING, True, None
            self._replay.extend(audio)
        else:
            self.state, self._job, self.seed = UtteranceState.GENERATING, job, job.options.seed
            self._keep = partial(cache.put, key) if key else None
            self._cast, self._speaker = cast, found

    def fail_text(self, error: RequestError) -> None:
        """Read no further. The utterance fails once the segments before this point have been spoken."""
        self._text_error, self._uncast = error, None

    def feed_engine(self, now_s: float) -> None:
        """Give the engine the next segments, or finish the utterance if there will be no more."""
        if self.state is UtteranceState.REPLAYING:
            self._feed_from_cache(now_s)
        elif self._job:
            self._feed_segments(self._job, now_s)
        elif self.incoming.reader.is_complete:
            self._ready_at_s = self._ready_at_s or now_s  # The time to find the voice counts towards first packet.

    def _feed_segments(self, job: Job, now_s: float) -> None:
        while self._segments_at_engine < _SEGMENTS_AHEAD and (next_ := self._next_segment()):
            if self._ready_at_s is None:
                self._ready_at_s = now_s
            if not self._segments_at_engine:
                self._resumed_by_text_at_s = self.incoming.came_at_s
            self._segments_at_engine += 1
            self._engine.add_segment(job, *next_)
            self._idle_since_s = None
        if self._uncast:
            self._ready_at_s, self._idle_since_s = self._ready_at_s or now_s, None
        if self._segments_at_engine or self._uncast:
            return
        if self._text_error:
            self.finish("error", now_s, self._text_error)
        elif self.incoming.reader.is_complete:
            self.finish("length_limit" if self._hit_length_limit else "complete", now_s)
        elif self._idle_since_s is None:
            self._idle_since_s = now_s
            self._push_out_last_sound(now_s)

    def _push_out_last_sound(self, now_s: float) -> None:
        """The text has run out for now. Add silence if the codec would keep the end of a word until more came."""
        if self.outbox.made_s > self._padded_until_s and (silence_s := self.outbox.silence_needed_s()):
            model_rate, speed = self._engine.capabilities.sample_rate, self.speak.speed
            samples = math.ceil(silence_s * speed * model_rate)
            Outbox.add_all([self.outbox], [np.zeros(samples, np.float32)])
            self._marker.add_silence(samples / model_rate / speed)
            self._padded_s, self._padded_until_s = self._padded_s + silence_s, self.outbox.made_s
            self.release(now_s)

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
        if self._keep and self.outbox.made_s * self.speak.speed <= MAX_CACHED_S:
            self._made.append(progress)
        else:
            self._keep, self._made = None, []

    def finish(self, reason: Reason, now_s: float, error: RequestError | None = None) -> None:
        """Stop making audio. What has been made still goes out, unless this is a cancellation."""
        if self.voice_lookup:
            self.voice_lookup.cancel()
            self.voice_lookup = None
        if self._job:
            self._engine.end(self._job)
        if not self.is_finished:
            self.outbox.seal()
            if self._keep and self._made and reason == "complete":
                self._keep(self._made)
            self._job, self._keep, self._made, self.state = None, None, [], UtteranceState.FINISHED
            self._cast = self._speaker = self.wanted_lookup = None
            self._replay.clear()
        if reason == "cancelled" or (reason == "error" and error is not self._text_error):
            self._marker.stop()
        self.release(now_s)
        if reason == "cancelled":
            self.outbox.discard()
        if self._reason != "error":  # A failure is never hidden by a later cancel.
            self._reason, self._error = reason, error

    def release(self, now_s: float) -> None:
        """Let the audio whose marks are ready be sent."""
        self.outbox.released_s = self._marker.released_s
        if self._first_packet_s is None and self._ready_at_s is not None and self.outbox.has_first_packet:
            self._first_made_s = self._first_made_s or now_s - self._ready_at_s
            self._first_packet_s = now_s - self._ready_at_s if self.outbox.has_packet else None

    def take_marks(self, packet_ms: int) -> Marks | None:
        """Return the next marks, if any must be sent before a packet of that length."""
        if not self.speak.marks:
            return None
        (source, tracks), levels = self._marker.take(), self.outbox.take_levels()
        frames = None
        if self._face:
            self._face.add(tracks.visemes, levels.values)
            is_due = self._face.taken_ms < 1000 * self.outbox.taken_s + packet_ms + _FACE_AHEAD_MS
            frames = self._face.take() if is_due and not self._marker.has_unsent else None
        return Marks(self.id, source, tracks, levels, frames) if any(tracks) or levels.values or frames else None

    def take_last_marks(self) -> Marks | None:
        """Return what follows all the audio: bookmarks after the last word, and frames that close the mouth."""
        if self._face and self.outbox.taken_s:
            self._face.end()
        return self.take_marks(0)

    def heard_text(self, played_s: float) -> str:
        is_whole = self._reason in ("complete", "length_limit")
        if self.outbox.made_s and played_s >= self.outbox.made_s - 1e-3 and is_whole:
            played_s = math.inf
        return self.text[: self._marker.heard_chars(played_s)]

    def word_start_s(self, played_s: float) -> float:
        """Return where to go on from after a pause at `played_s`."""
        return max(self._marker.word_start_s(played_s), played_s - MAX_REWIND_S)

    def rewind(self, to_s: float) -> None:
        """Have a paced transport take the audio again from that time on."""
        self.outbox.rewind(to_s)
        self.playhead.sent_s = self.outbox.taken_s

    def take_audio(self, max_ms: int, playout: Playout, now_s: float) -> bytes:
        had_text = self._resumed_by_text_at_s < playout.clock.dry_at_s - _LATE_TEXT_S
        # Once the engine has answered the latest text, any gap is ours.
        is_ours = had_text or self._resumed_by_text_at_s < self._answered_at_s
        self._answered_at_s = now_s
        packet = self.outbox.take(max_ms)
        ran_dry = playout.send(self.playhead, self.outbox.taken_s, now_s)
        self._underruns += ran_dry and is_ours and self.speak.live
        if self._job and self.outbox.taken_s - self._reported_taken_s >= _TAKEN_REPORT_S:
            self._reported_taken_s = self.outbox.taken_s
            self._engine.note_taken(self._job, self.outbox.taken_s - self._padded_s)
        return packet

    def done_event(self) -> Done:
        return Done(self.id, self._reason, self._error, round(1000 * self.outbox.taken_s), self._timing())

    def cancelled_event(self, played_ms: float | None) -> Cancelled:
        """Say what was heard. The client's own `played_ms` is used if given, but is capped at the audio sent."""
        played_s = (self.playhead.stopped_at_s or 0.0) if played_ms is None else played_ms / 1000
        played_s = min(played_s, self.playhead.sent_s)
        return Cancelled(self.id, round(1000 * played_s), self.heard_text(played_s))

    @property
    def wants_replay(self) -> bool:
        """Whether more of its cached audio is due in the outbox."""
        return bool(self._replay) and not (self.outbox.has_packet and self.outbox.held_s >= _REPLAY_AHEAD_S)

    def _feed_from_cache(self, now_s: float) -> None:
        self._ready_at_s = self._ready_at_s or now_s
        while self.wants_replay:
            self.accept_all([self], [self._replay.popleft()], now_s)
        if not self._replay:
            self.finish("complete", now_s)

    def _next_segment(self) -> tuple[Segment, SpeakerChange | None] | None:
        if self._text_error or self.voice_lookup or self.wanted_lookup:
            return None
        try:
            segment, self._uncast = self._uncast or self.incoming.reader.next_segment(self.incoming.has_stalled), None
            return self._with_speaker_change(segment) if segment else None
        except RequestError as error:
            self._text_error = error
        except Exception:  # This runs in a callback, where an exception would leave the utterance hanging.
            _log.exception("reading a text failed")
            self._text_error = RequestError("internal", "the text could not be read; try normalize: false")
        return None

    def _with_speaker_change(self, segment: Segment) -> tuple[Segment, SpeakerChange | None] | None:
        """Return the segment, with its speaker if that has changed. Return None if its voice must be found first."""
        assert self._cast
        if not segment.spoken:
            return segment, None
        speaker = self._cast.speaker(segment.manner)
        if not isinstance(speaker, ResolvedVoice):
            # The cache would not know when this voice is deleted.
            self._uncast, self.wanted_lookup, self._keep = segment, speaker, None
            return None
        if speaker.script_check:
            speaker.script_check(segment.spoken, self.text)
        is_same, self._speaker = speaker == self._speaker, speaker
        return segment, None if is_same else SpeakerChange(speaker.voice, speaker.options, speaker.first_audio)

    def _timing(self) -> UtteranceTiming | None:
        if not self.outbox.taken_s or self._first_packet_s is None:
            return None
        first_sound_s = self.outbox.first_sound_s
        return UtteranceTiming(
            queue_ms=_ms(self._queue_s),
            first_packet_ms=_ms(self._first_packet_s),
            first_sound_ms=None if first_sound_s is None else _ms(self._first_packet_s + first_sound_s),
            rtf=round(self._compute_s / self.outbox.made_s, 4),
            underruns=self._underruns,
            align_ms=_ms(self._first_packet_s - (self._first_made_s or 0)) if self._marker.source.rtf else None,
            cached=self._is_from_cache,
        )


def _ms(seconds: float) -> float:
    return round(seconds * 1000, 1)


class History:
    """Remembers a session's used ids, and its latest utterances, because most interruptions come after `done`."""

    def __init__(self) -> None:
        self.ids: OrderedDict[str, None] = OrderedDict()
        self.utterances: OrderedDict[str, ServedUtterance] = OrderedDict()
        self._text_chars = 0

    def add(self, id_: str, utterance: ServedUtterance | None) -> None:
        """Remember an utterance. A refused `Speak` has none, and leaves only its id."""
        self.ids[id_] = None
        if len(self.ids) > _MAX_IDS:
            self.ids.popitem(last=False)
        if utterance is not None:
            self.utterances[id_] = utterance
            self._text_chars += len(utterance.text)
        while len(self.utterances) > (1 if self._text_chars > _MAX_TEXT_CHARS else _MAX_UTTERANCES):
            self._text_chars -= len(self.utterances.popitem(last=False)[1].text)

    def clear(self) -> None:
        self.ids.clear()
        self.utterances.clear()
        self._text_chars = 0
