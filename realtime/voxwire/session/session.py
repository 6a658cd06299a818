"""Holds one caller's conversation: typed commands go in, and events and audio come out when they are asked for.

Nothing here waits or does I/O. `session/driver.py` runs a session on an event loop.
"""

import secrets
from abc import ABC, abstractmethod
from collections import deque
from functools import partial

from voxwire.access.accounts import Caller
from voxwire.audio.filters import held_back_s
from voxwire.audio.playback import PlaybackClock
from voxwire.backends.base import Voice
from voxwire.base.clock import Cancellable
from voxwire.base.errors import Reason, RequestError
from voxwire.base.throttle import Allowance
from voxwire.engine.job import Job, Report
from voxwire.session.cast import ResolvedVoice, VoiceLookup
from voxwire.session.commands import Append, Cancel, Command, End, Flush, Listen, Playback, Played, Recite, Speak
from voxwire.session.compressed import outbox_for
from voxwire.session.events import Cancelled, Done, Event, NextSentence, Playing, Recited, Refused, Started
from voxwire.session.hearing import Hearing
from voxwire.session.incoming import IncomingText, Passage
from voxwire.session.interruptions import Interruptions
from voxwire.session.lifetime import Lifetime
from voxwire.session.marker import Marker
from voxwire.session.playout import Playout
from voxwire.session.service import Service
from voxwire.session.utterance import History, ServedUtterance, UtteranceState
from voxwire.text.reader import Reader, Style

MAX_PACKET_MS = 200
_EARLIER_CHARS = 200
_MAX_REPLIES = 256
_STALL_LEAD_S = 0.5  # While the listener has more audio than this, a stalled sentence can wait for its end.
# The model's first step goes ahead of other work and cannot be stopped, so a cancel during it is charged this much.
_FALSE_START_S = 0.045


class Session(ABC):
    """Speaks a caller's utterances one after another, and remembers what was heard of each.

    A driver subclasses it to supply the two things that need I/O: waking the transport, and finding a voice.
    """

    def __init__(self, service: Service, caller: Caller, is_paced: bool = False, runs_ahead: bool = False) -> None:
        """A paced session's audio is taken as it plays. With `runs_ahead`, audio is made as fast as time allows."""
        service.registry.check_open()
        self.id, self.is_paced, self._caller = secrets.token_hex(8), is_paced, caller
        self._clock = service.clock
        self._playout, self._runs_ahead = Playout(is_paced), runs_ahead
        self._service, self._engine, self._limits = service, service.engine, service.limits
        self._queue: dict[str, ServedUtterance] = {}  # in order; past `max_queued_utterances`, a `speak` is refused
        self._passages: dict[str, Passage] = {}  # in order; past the same limit, `has_room` holds the client back
        self._history = History()
        done = self._history.utterances
        self._interruptions = Interruptions(self._clock, self._playout, self._queue, done, self._set_lead)
        # The session's earlier text tells the language of a short one. The last utterance's may still be arriving.
        self._earlier_text = ""
        self._last_text: IncomingText | None = None
        # These events overtake audio. At `_MAX_REPLIES`, `has_room` holds the client's next message back.
        self._replies: deque[Event] = deque()
        self._deadline_clock = PlaybackClock()  # for the engine; it counts audio as soon as it is made
        self._text_timer: Cancellable | None = None
        # Messages and text have separate allowances, so that a flood of messages does not starve the sender's speech.
        self.intake, self._reading = Allowance(service.throttle), Allowance(service.throttle)
        self.hearing = Hearing(self, service.voice_worker, self._clock, self.intake, is_paced)
        self.lifetime = Lifetime(self._clock, caller.account, service.registry, self._limits.idle_timeout_s, self.wake)
        service.registry.sessions.add(self)
        self.refresh()

    @abstractmethod
    def wake(self) -> None:
        """Tell the transport that `take` may have something new, or that the session is over."""

    @abstractmethod
    def find_voice(self, id_: str, lookup: VoiceLookup) -> Cancellable:
        """Start the lookup of an utterance's voice, and pass its outcome to `on_voice` later."""

    @property
    def has_room(self) -> bool:
        """Whether the transport may read the client's next message."""
        return len(self._replies) < _MAX_REPLIES and len(self._passages) <= self._limits.max_queued_utterances

    @property
    def is_heard(self) -> bool:
        return bool(self._queue) or self._playout.lead_s(self._clock.now_s()) > 0

    @property
    def has_speech(self) -> bool:
        """Whether there is anything for the user to interrupt. What a paced transport has sent cannot be stopped."""
        return bool(self._queue) if self.is_paced else self.is_heard

    def knows(self, id_: str) -> bool:
        return id_ in self._queue or id_ in self._history.ids

    def submit(self, command: Command, voice: Voice | None = None, checks_script: bool = True) -> None:
        """Carry out a command, or raise its refusal. `voice` takes the place of the one that it names.

        Without `checks_script`, a text is spoken even if the voice cannot read its script.
        """
        now_s = self._clock.now_s()
        match command:
            case Speak():
                self._speak(command, voice, checks_script, now_s)
                self.hearing.microphone.react()
            case Recite():
                incoming = self._new_text(self._service.style(command, voice))
                self._passages[command.id] = Passage(command, voice, checks_script, incoming)
            case Append() if passage := self._passages.get(command.id):
                passage.incoming.append(command.text, now_s)
            case Flush() | End() if passage := self._passages.get(command.id):
                passage.incoming.flush(now_s, is_end=isinstance(command, End))
            case Cancel():
                self._replies.append(self._cancel(command, now_s))
            case Listen():
                self.hearing.listen(command)
            case Played():
                self._interruptions.note_played(command, now_s)
            case Playback():
                self._playout.set_wait(command.wait_ms / 1000)
            case Append() if utterance := self.unfinished(command.id):
                utterance.incoming.append(command.text, now_s)
                self.lifetime.spend(len(command.text), now_s)
            case Flush() | End() if utterance := self.unfinished(command.id):
                utterance.incoming.flush(now_s, is_end=isinstance(command, End))
        self.refresh()

    def refuse(self, kind: type[Command] | None, id_: str | None, error: RequestError) -> None:
        """Report a refusal among the events. Refused text ends its utterance, so that no word is silently lost."""
        if kind is Speak:
            id_ = id_ or _new_id()
            self._history.add(id_, None)
            self._report_done(Done(id_, "error", error), None)
        elif kind is Append and (utterance := self.unfinished(id_)):
            self._fail(utterance, error)
        else:
            self.announce(Refused(id_, error, "listen" if kind is Listen else None))
        self.refresh()

    def announce(self, event: Event) -> None:
        """Give the caller an event ahead of any audio."""
        self._replies.append(event)
        if isinstance(event, Refused):
            self._service.metrics.count_error(self._caller.transport, event.error.code)
        self.refresh()

    def pause_speech(self) -> None:
        """Stop the listener where it is, and send no more speech until `resume_speech` or `cancel_speech`."""
        self.announce(self._interruptions.pause(self._clock.now_s()))

    def resume_speech(self) -> None:
        self.announce(self._interruptions.resume(self._clock.now_s()))

    def cancel_speech(self) -> None:
        """Stop everything because the user has spoken."""
        now_s = self._clock.now_s()
        cancelled = self._cancel(Cancel(), now_s)
        self._interruptions.end_pause(now_s)
        self.announce(cancelled._replace(is_by_speech=True))

    def take(self, max_ms: int = MAX_PACKET_MS) -> Event | bytes | None:
        """Return the next event or packet of audio, if there is one."""
        if fade := self._interruptions.fade:
            self._interruptions.fade = b""
            return fade
        if self._playout.is_held:
            return self.take_reply()
        if not self._replies and (utterance := next(iter(self._queue.values()), None)):
            if utterance.outbox.has_packet:
                return self._take_from(utterance, max_ms)
            self._playout.pause()
            if utterance.outbox.is_drained:
                if marks := utterance.take_last_marks():
                    return marks
                self._retire(utterance)
                self.refresh()
        if self._passages and not (self._queue or self._replies):
            self._read_passage(next(iter(self._passages.values())), self._clock.now_s())
        return self.take_reply()

    def take_reply(self) -> Event | None:
        """Return the next event that need not wait for audio to play, if there is one."""
        return self._replies.popleft() if self._replies else None

    def abort(self, error: RequestError, reason: Reason = "error") -> None:
        """End the session and all that it is speaking."""
        self.lifetime.end(error)
        self._passages.clear()
        self.hearing.close()
        self._interruptions.close()
        for utterance in list(self._queue.values()):
            utterance.finish(reason, self._clock.now_s(), error if reason == "error" else None)
            utterance.outbox.discard()
            self._retire(utterance)
        self.refresh()

    def close(self) -> None:
        self.abort(RequestError("invalid_request", "the session is closed"), "cancelled")
        self._service.registry.leave(self)
        self._history.clear()  # Utterances refer to their session, and a cycle would wait for the collector.

    def _take_from(self, utterance: ServedUtterance, max_ms: int) -> Event | bytes:
        if not utterance.is_announced:
            utterance.is_announced = True
            self._playout.pause()
            return Started(utterance.id, utterance.outbox.sample_rate, utterance.speak.format)
        if self._playout.resume(utterance.playhead):
            # This precedes the marks, so that a client never times them by its clock from before the gap.
            return Playing(utterance.id, round(1000 * utterance.playhead.sent_s))
        if marks := utterance.take_marks(max_ms):
            return marks
        taken_s = utterance.outbox.taken_s
        packet = utterance.take_audio(max_ms, self._playout, self._clock.now_s())
        self._service.host_load.count(utterance.host_rtf, utterance.outbox.taken_s - taken_s)
        if utterance.wants_replay or (len(self._queue) > 1 and utterance.is_finished):
            self.refresh()  # More audio may have been held back until this was read.
        return packet

    def _speak(
        self, speak: Speak, voice: Voice | None, checks_script: bool, now_s: float, is_midway: bool = False
    ) -> None:
        if len(self._queue) >= (limit := self._limits.max_queued_utterances):
            raise RequestError("rate_limited", f"{limit} utterances are queued, which is the limit: wait for a done")
        self._service.check_options(speak, self.is_paced)
        id_, voice = speak.id or _new_id(), voice or self._service.own_voice(speak)
        service, model_rate = self._service, self._engine.capabilities.sample_rate
        if self._last_text:
            recent = f"{self._earlier_text} {self._last_text.reader.text[-_EARLIER_CHARS:]}"
            self._earlier_text, self._last_text = recent[-_EARLIER_CHARS:], None
        style = service.style(speak, voice, self._earlier_text)
        incoming = self._new_text(style)
        incoming.append(speak.text, now_s)
        if not speak.more:
            incoming.flush(now_s, is_end=True)
        self.lifetime.admit(len(speak.text), now_s, is_midway)
        source = service.mark_source if speak.marks else service.cheap_mark_source
        marker = Marker(source, speak, model_rate, self._clock, partial(self._on_aligned, id_))
        outbox = outbox_for(speak, model_rate)
        marker.add_silence(outbox.delay_s)
        outbox.can_rewind = self.is_paced
        self._queue[id_] = utterance = ServedUtterance(id_, speak, self._engine, incoming, outbox, marker)
        self._last_text, key = incoming, self._caller.account.name
        lookup = partial(service.resolve_voice, key, speak, voice, checks_script, style.earlier_language)
        utterance.voice_lookup = self.find_voice(id_, lookup)

    def _new_text(self, style: Style) -> IncomingText:
        return IncomingText(Reader(style), self._limits.max_text_chars)

    def _read_passage(self, passage: Passage, now_s: float) -> None:
        """Speak a passage's next sentence, or end the passage, or wait for more of its text."""
        if self._text_timer:
            self._text_timer.cancel()
        if not self._may_read(now_s):
            return
        with self._reading.spending():
            try:
                text = passage.next_sentence()
            except RequestError as error:  # for SSML that cannot be obeyed
                text, passage.is_dropped = None, True
                self.refuse(None, passage.asked.id, error)
            if text:
                self._speak_sentence(passage, text, now_s)
            elif text is not None:  # Other sessions get a turn before the search for a sentence goes on.
                self._text_timer = self._clock.call_later(0, self.wake)
            elif passage.is_dropped or passage.incoming.reader.is_complete:
                del self._passages[passage.asked.id]
                self._replies.append(Recited(passage.asked.id, passage.sentences))
            elif not passage.incoming.has_stalled:
                self._await_stall(passage.incoming, now_s)
        if self._replies:
            self.refresh()

    def _speak_sentence(self, passage: Passage, text: str, now_s: float) -> None:
        id_, options = f"{passage.asked.id}-{passage.sentences}", passage.asked.model_dump(exclude={"id", "is_split"})
        self._replies.append(NextSentence(passage.asked.id, passage.sentences, id_, text))
        passage.sentences += 1
        try:
            speak = Speak(id=id_, text=text, **options)
            self._speak(speak, passage.voice, passage.checks_script, now_s, passage.is_admitted)
            passage.is_admitted = True
        except RequestError as error:
            self._report_done(Done(id_, "error", error.copy()), None)

    def on_voice(self, id_: str, found: ResolvedVoice | RequestError) -> None:
        """Start an utterance whose voice has been found, or fail it."""
        if (utterance := self.unfinished(id_)) is None:
            return
        utterance.voice_lookup = None
        if utterance.state is UtteranceState.GENERATING:  # Its SSML named this voice.
            if isinstance(found, RequestError):
                utterance.fail_text(found)
            self.refresh()
            return
        if isinstance(found, RequestError):
            self._resume(utterance, found)
            return
        speak = utterance.speak
        source = self._service.mark_source if speak.marks else self._service.cheap_mark_source
        held_s = held_back_s(speak.speed) + source.held_back_s + utterance.outbox.held_back_s
        job = Job(
            clock=self._deadline_clock,
            voice=found.voice,
            options=found.options,
            first_audio=found.first_audio,
            report=partial(self._service.mailbox.post, self, id_),
            live=speak.live,
            speed=speak.speed,
            held_back_s=held_s + self._playout.reserve_s,
            runs_ahead=self._runs_ahead,
            aligner_rtf=source.rtf,
            host_rtf=utterance.host_rtf,
            owner=self._caller.account.name,
        )
        utterance.begin(job, found, self._service.cast(job.owner, speak, found), self._service.cache)
        self.refresh()

    def _cancel(self, cancel: Cancel, now_s: float) -> Cancelled:
        for passage in self._passages.values():
            passage.is_dropped |= cancel.id in (None, passage.asked.id)
        return self._interruptions.cancel(cancel, now_s, partial(self._cut_short, now_s))

    def _cut_short(self, now_s: float, utterance: ServedUtterance) -> None:
        if utterance.is_starting:
            self._reading.spend(_FALSE_START_S, now_s)
        utterance.finish("cancelled", now_s)
        self._retire(utterance)

    def _set_lead(self, sent_lead_s: float) -> None:
        self._engine.reset_clock(self._deadline_clock, sent_lead_s + self._held_s())

    def on_report(self, utterance: ServedUtterance, report: Report) -> None:
        if isinstance(report, RequestError):
            self._resume(utterance, report)
        elif report.patch.last:
            self.refresh()
        elif not utterance.outbox.is_waiting_for_marks:
            self.wake()  # A patch in the middle of a segment changes nothing else.

    def _on_aligned(self, id_: str, error: RequestError | None) -> None:
        if utterance := self._queue.get(id_):
            utterance.release(self._clock.now_s())
            if error or utterance.state is not UtteranceState.GENERATING:
                self._resume(utterance, error)
            else:
                self.wake()

    def _resume(self, utterance: ServedUtterance, error: RequestError | None) -> None:
        if error:
            self._fail(utterance, error)
        self.refresh()

    def refresh(self) -> None:
        """Give the engine the first unfinished utterance's text, and wake the transport."""
        self.wake()
        if self._text_timer:
            self._text_timer.cancel()
        now_s = self._clock.now_s()
        is_midway = self._playout.is_held or any(passage.is_admitted for passage in self._passages.values())
        self.lifetime.update(bool(self._queue), is_midway, self._playout.lead_s(now_s))
        unread_s = 0.0
        for utterance in self._queue.values():
            if not utterance.is_finished:
                if unread_s >= self._engine.outbox_limit_s or not self._may_read(now_s):
                    return
                with self._reading.spending():
                    utterance.feed_engine(now_s)
            if lookup := utterance.wanted_lookup:
                utterance.wanted_lookup, utterance.voice_lookup = None, self.find_voice(utterance.id, lookup)
            if (since_s := utterance.waiting_for_text_since_s) is not None:
                self._await_text(utterance, since_s, now_s)
            if not utterance.is_finished:
                return
            unread_s += utterance.outbox.held_s

    def _may_read(self, now_s: float) -> bool:
        """Return whether the session has CPU time left for reading text. If not, it refreshes once it has."""
        if wait_s := self._reading.wait_s(now_s):
            self._text_timer = self._clock.call_later(wait_s, self.refresh)
        return not wait_s

    def _await_text(self, utterance: ServedUtterance, since_s: float, now_s: float) -> None:
        """An utterance that is out of text first speaks what it holds, and fails if still no more comes."""
        if utterance.incoming.has_stalled:
            timeout_s = self._limits.text_timeout_s
            error = RequestError("timeout", f"no text came for {timeout_s:g} s: send more, or end the text")
            self._text_timer = self._clock.call_later(since_s + timeout_s - now_s, self._resume, utterance, error)
        else:
            self._await_stall(utterance.incoming, now_s)

    def _await_stall(self, incoming: IncomingText, now_s: float) -> None:
        def stall() -> None:
            incoming.has_stalled = True
            self.refresh()

        lead_s = self._playout.lead_s(now_s) + self._held_s()
        stall_in_s = max(incoming.came_at_s + self._service.stall_s - now_s, lead_s - _STALL_LEAD_S)
        self._text_timer = self._clock.call_later(min(stall_in_s, self._limits.text_timeout_s), stall)

    def _fail(self, utterance: ServedUtterance, error: RequestError) -> None:
        utterance.finish("error", self._clock.now_s(), error)
        if utterance.outbox.is_drained:
            self._retire(utterance)

    def _retire(self, utterance: ServedUtterance) -> None:
        del self._queue[utterance.id]
        utterance.outbox.discard()  # It may have kept audio for rewinding.
        self._history.add(utterance.id, utterance)
        self._report_done(utterance.done_event(), utterance)

    def _report_done(self, done: Done, utterance: ServedUtterance | None) -> None:
        self._replies.append(done)
        self._service.record(self._caller, self.id, done, utterance)

    def unfinished(self, id_: str | None) -> ServedUtterance | None:
        utterance = self._queue.get(id_ or "")
        return utterance if utterance and not utterance.is_finished else None

    def _held_s(self) -> float:
        return sum(utterance.outbox.held_s for utterance in self._queue.values() if utterance.speak.live)


def _new_id() -> str:
    return f"u-{secrets.token_hex(6)}"
