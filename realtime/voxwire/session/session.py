"""One connection's conversation. A transport hands in frames, and pulls out events and audio at its own pace."""

import asyncio
import logging
import secrets
import time
from collections import deque
from functools import partial

from voxwire.access.accounts import Caller
from voxwire.audio.playback import PREBUFFER_S, PlaybackClock
from voxwire.audio.tempo import held_back_s
from voxwire.backends.base import Options, Voice
from voxwire.base.errors import RequestError, quoted
from voxwire.base.throttle import Allowance
from voxwire.engine.job import Job, Report
from voxwire.session import messages
from voxwire.session.history import History
from voxwire.session.lifetime import Lifetime
from voxwire.session.marker import Marker
from voxwire.session.messages import Append, Cancel, EndOfText, Event, Speak
from voxwire.session.outbox import Outbox
from voxwire.session.service import Service
from voxwire.session.text_timer import TextTimer
from voxwire.session.utterance import Reason, ServedUtterance, done_event
from voxwire.text.reader import Reader

_log = logging.getLogger(__name__)

MAX_PACKET_MS = 200
_MAX_REPLIES = 256
# The model's first step goes ahead of other work and cannot be stopped, so a cancel during it is charged this much.
_FALSE_START_S = 0.045


class Session:
    def __init__(self, service: Service, caller: Caller, is_paced: bool = False, runs_ahead: bool = False) -> None:
        """A paced transport takes each frame as it is due to play. Any other is a client's buffer, at a distance.

        One that runs ahead gets its audio as fast as spare time allows, however much it has in hand.
        """
        service.registry.check_open()
        self.id, self._caller = secrets.token_hex(8), caller
        self.ready = service.ready_event(self.id, is_paced)
        self._is_paced, self._runs_ahead = is_paced, runs_ahead
        self._is_flowing = False  # paced: the last frame was the current utterance's audio
        self._had_gap = False
        self._fade = b""
        self._service, self._engine, self._limits = service, service.engine, service.limits
        self._queue: dict[str, ServedUtterance] = {}  # in order; past `max_queued_utterances`, a `speak` is refused
        self._history = History()
        # These overtake audio. At `_MAX_REPLIES`, `wait_for_room` holds the client's next message back.
        self._replies: deque[Event] = deque()
        self._deadline_clock = PlaybackClock()  # the engine's, which runs from when audio is made
        self._listener = PlaybackClock(PREBUFFER_S)  # runs from when audio is taken
        self._text_timer = TextTimer(service.stall_s, self._limits.text_timeout_s)
        # These are apart, so that a flood of messages does not starve the sender's own speech.
        self.intake, self._reading = Allowance(service.throttle), Allowance(service.throttle)
        self._casting: dict[str, asyncio.Task[None]] = {}  # for those in the queue whose voice is being fetched
        self._has_output, self._has_room = asyncio.Event(), asyncio.Event()
        self.lifetime = Lifetime(caller.account, service.registry, self._limits.idle_timeout_s)
        self.lifetime.over.add_done_callback(lambda _: self._has_output.set())
        service.registry.sessions.add(self)
        self.refresh()

    @property
    def is_heard(self) -> bool:
        return bool(self._queue) or not self._listener.is_dry(time.monotonic())

    def receive(self, frame: str | bytes) -> None:
        with self.intake.spending():
            self._receive(frame)
            self.refresh()

    def _receive(self, frame: str | bytes) -> None:
        fields: Event = {}
        try:
            fields = messages.decode(frame)
            self._check_id(fields)
        except RequestError as error:
            self._report_error(error, fields.get("id"))
        else:
            try:
                self._check_size(frame)
                self._obey(messages.validate(fields), None)
            except RequestError as error:
                self._refuse(fields, error)

    def submit(self, message: messages.Message, voice: Voice | None = None) -> None:
        """For transports with a protocol of their own: a refusal is raised. `voice` overrides the message's."""
        try:
            self._obey(message, voice)
        finally:
            self.refresh()

    def take(self, max_ms: int = MAX_PACKET_MS) -> Event | bytes | None:
        """The next thing to send, if there is one."""
        if self._fade:
            fade, self._fade = self._fade, b""
            return fade
        if not self._replies and (utterance := next(iter(self._queue.values()), None)):
            if utterance.outbox.has_packet:
                return self._take_from(utterance, max_ms)
            self._is_flowing = False
            if utterance.outbox.is_drained:
                self._retire(utterance)
                self.refresh()
        return self.take_reply()

    def take_reply(self) -> Event | None:
        """Only what need not wait for audio to play."""
        self._has_room.set()
        return self._replies.popleft() if self._replies else None

    async def next_output(self) -> Event | bytes | None:
        """None once the session is over, and all has been sent."""
        while (output := self.take()) is None and not self.lifetime.over.done():
            self._has_output.clear()
            await self._has_output.wait()
        return output

    async def wait_for_room(self) -> None:
        """A transport waits for this before it reads the client's next message."""
        await self.intake.wait()
        while len(self._replies) >= _MAX_REPLIES:
            self._has_room.clear()
            await self._has_room.wait()

    def abort(self, error: RequestError, reason: Reason = "error") -> None:
        self.lifetime.end(error)
        for utterance in list(self._queue.values()):
            utterance.finish(reason, time.monotonic(), error if reason == "error" else None)
            utterance.outbox.discard()
            self._retire(utterance)
        self.refresh()

    def close(self) -> None:
        self.abort(RequestError("invalid_request", "the session is closed"), "cancelled")
        self._service.registry.leave(self)
        self._history = History()  # Its utterances refer back to this session, which would wait for a full collection.

    def _take_from(self, utterance: ServedUtterance, max_ms: int) -> Event | bytes:
        now_s = time.monotonic()
        if not utterance.is_announced:
            utterance.is_announced, self._is_flowing = True, False
            return utterance.start_event()
        if self._is_paced and not self._is_flowing:
            # Before the marks, so that a client never places them by the clock from before the gap.
            self._is_flowing, self._had_gap = True, utterance.outbox.taken_s > 0
            return {"type": "playing", "id": utterance.id, "audio_ms": round(1000 * utterance.outbox.taken_s)}
        if marks := utterance.take_marks():
            return marks
        ran_dry, self._had_gap = self._had_gap or self._listener.is_dry(now_s), False
        packet = utterance.take_audio(max_ms, self._listener, ran_dry, now_s)
        if utterance.is_replaying or (utterance.reason is not None and len(self._queue) > 1):
            self.refresh()  # The next may have been waiting for this one's audio to be read.
        return packet

    def _check_id(self, fields: Event) -> None:
        id_ = fields.get("id")
        is_known = id_ is not None and (id_ in self._queue or id_ in self._history)
        if fields["type"] != "speak":
            if id_ is not None and not is_known:
                raise RequestError("invalid_request", f"this session has no utterance with the id {quoted(id_)}")
        elif is_known:
            raise RequestError("invalid_request", f"the id {quoted(id_)} has been used in this session")
        elif id_ is None and fields.get("more") is True:
            raise RequestError("invalid_request", "more: true needs an id, for the appends to name")

    def _check_size(self, frame: str | bytes) -> None:
        size, limit = len(frame.encode() if isinstance(frame, str) else frame), self._limits.max_message_bytes
        if size > limit:
            raise RequestError("too_large", f"the message has {size} bytes, and the limit is {limit}")

    def _obey(self, message: messages.Message, voice: Voice | None) -> None:
        now_s = time.monotonic()
        match message:
            case Speak():
                self._speak(message, voice, now_s)
            case Cancel():
                self._cancel(message, now_s)
            case Append() if utterance := self.unfinished(message.id):
                utterance.append(message.text, now_s)
                self.lifetime.spend(len(message.text), now_s)
            case EndOfText() if utterance := self.unfinished(message.id):
                utterance.flush(now_s, is_end=message.type == "end")

    def _refuse(self, fields: Event, error: RequestError) -> None:
        id_ = fields.get("id")
        if fields["type"] == "speak":
            id_ = id_ or _new_id()
            self._history.add(id_, None)
            self._report_done(done_event(id_, "error", error), {}, "")
        elif fields["type"] == "append" and (utterance := self.unfinished(id_)):
            self._fail(utterance, error)
        else:
            self._report_error(error, id_)

    def _speak(self, speak: Speak, voice: Voice | None, now_s: float) -> None:
        if len(self._queue) >= (limit := self._limits.max_queued_utterances):
            raise RequestError("rate_limited", f"{limit} utterances are queued, which is the limit: wait for a done")
        self._service.check_options(speak, self._is_paced)
        id_ = speak.id or _new_id()
        report = partial(self._service.mailbox.post, self, id_)
        model_rate, service = self._engine.capabilities.sample_rate, self._service
        held_s = held_back_s(speak.speed) + (PREBUFFER_S if self._is_paced else 0.0)  # A track has no buffer to spare.
        job = Job(self._deadline_clock, Voice(), Options(0), report, speak.live, speak.speed, held_s, self._runs_ahead)
        job.owner = self._caller.account.name
        job.aligner_rtf = service.aligner.rtf if service.aligner and speak.marks else 0.0
        outbox = Outbox(model_rate, speak.sample_rate, speak.speed)
        on_aligned = partial(self._on_aligned, id_)
        marker = Marker(model_rate, speak.speed, speak.marks, service.uses_model_timing, service.aligner, on_aligned)
        utterance = ServedUtterance(
            id_, speak, self._engine, job, Reader(service.style(speak)), outbox, marker, self._limits.max_text_chars
        )
        utterance.append(speak.text, now_s)
        if not speak.more:
            utterance.flush(now_s, is_end=True)
        self.lifetime.admit(len(speak.text), now_s)
        self._queue[id_] = utterance
        self._casting[id_] = asyncio.create_task(self._cast(utterance, speak, voice))

    async def _cast(self, utterance: ServedUtterance, speak: Speak, voice: Voice | None) -> None:
        failure = None
        try:
            casting = await self._service.cast(self._caller.account.name, speak, voice)
            if utterance.reason is None:
                utterance.cast(casting, self._service.cache)
        except RequestError as error:
            failure = RequestError(error.code, error.message)  # with no traceback to keep the voice alive
        except Exception:
            _log.exception("finding a voice failed")
            failure = RequestError("internal", "the voice could not be found; see the server's log")
        del self._casting[utterance.id]
        self._resume(utterance, failure)

    def _cancel(self, cancel: Cancel, now_s: float) -> None:
        audible = [u for u in (*self._history, *self._queue.values()) if u.stopped_at_s is None and u.is_announced]
        if cancel.id is None:
            stopped = list(dict.fromkeys([*audible, *self._queue.values()]))
            subject = next((u for u in audible if self._unplayed_s(u, now_s) or u.id in self._queue), None)
        else:
            subject = self._queue.get(cancel.id) or self._history.get(cancel.id)
            stopped = [subject] if subject else []
        for utterance in stopped:
            if utterance.stopped_at_s is None:
                utterance.stopped_at_s = utterance.outbox.taken_s - self._unplayed_s(utterance, now_s)
            if utterance.id in self._queue:
                if self._is_flowing and utterance.is_announced:
                    self._fade = utterance.outbox.fade()
                if utterance.is_starting:
                    self._reading.spend(_FALSE_START_S, now_s)
                utterance.finish("cancelled", now_s)
                self._retire(utterance)
        self._reset_clocks([u for u in audible if u.stopped_at_s is None], now_s)

        id_ = subject.id if subject else cancel.id
        event: Event = {"type": "cancelled", "id": id_, "played_ms": None, "heard_text": None}
        if subject and subject.stopped_at_s is not None:
            played_s = subject.stopped_at_s if cancel.played_ms is None else cancel.played_ms / 1000
            played_s = min(played_s, subject.outbox.taken_s)
            event |= {"played_ms": round(1000 * played_s), "heard_text": subject.heard_text(played_s)}
        self._replies.append(event)

    def _unplayed_s(self, utterance: ServedUtterance, now_s: float) -> float:
        """What has left on a track cannot be called back, and so counts as played."""
        return 0.0 if self._is_paced else utterance.unplayed_s(now_s)

    def _reset_clocks(self, audible: list[ServedUtterance], now_s: float) -> None:
        """What is left closes up behind what was cancelled."""
        lead_s = 0.0
        for utterance in audible:
            if unplayed_s := self._unplayed_s(utterance, now_s):
                lead_s += unplayed_s
                utterance.plays_until_s = now_s + lead_s
        self._listener.reset(lead_s, now_s)
        self._engine.reset_clock(self._deadline_clock, lead_s + self._held_s())

    def on_report(self, utterance: ServedUtterance, report: Report) -> None:
        if isinstance(report, RequestError):
            self._resume(utterance, report)
        elif report.patch.last:
            self.refresh()
        else:
            self._has_output.set()  # A patch in the middle of a segment changes nothing else.

    def _on_aligned(self, id_: str, error: RequestError | None) -> None:
        if (utterance := self._queue.get(id_)) is None:
            return
        utterance.release(time.monotonic())
        self._resume(utterance, error)

    def _resume(self, utterance: ServedUtterance, error: RequestError | None) -> None:
        if error:
            self._fail(utterance, error)
        self.refresh()

    def refresh(self) -> None:
        """Give the engine the first unfinished utterance's text, and wake the transport."""
        self._has_output.set()
        self._text_timer.stop()
        now_s = time.monotonic()
        lead_s = self._listener.lead_s(now_s)
        self.lifetime.update(bool(self._queue), lead_s)
        unread_s = 0.0
        for utterance in self._queue.values():
            if utterance.reason is None:
                if unread_s >= self._engine.outbox_limit_s:
                    return
                if wait_s := self._reading.wait_s(now_s):
                    self._text_timer.put_off(wait_s, self.refresh)
                    return
                with self._reading.spending():
                    utterance.feed_engine(now_s)
            if (since_s := utterance.waiting_for_text_since_s) is not None:
                self._text_timer.start(utterance, since_s, lead_s + self._held_s(), self._resume)
            if utterance.reason is None:
                return
            unread_s += utterance.outbox.held_s

    def _fail(self, utterance: ServedUtterance, error: RequestError) -> None:
        utterance.finish("error", time.monotonic(), error)
        if utterance.outbox.is_drained:
            self._retire(utterance)

    def _retire(self, utterance: ServedUtterance) -> None:
        del self._queue[utterance.id]
        if casting := self._casting.pop(utterance.id, None):
            casting.cancel()
        self._history.add(utterance.id, utterance)
        self._report_done(utterance.done_event(), utterance.parameters, utterance.text)

    def _report_done(self, done: Event, parameters: Event, text: str) -> None:
        self._replies.append(done)
        self._service.record(self._caller, self.id, done, parameters, text)

    def _report_error(self, error: RequestError, id_: str | None) -> None:
        self._replies.append(messages.error_event(error, id_))
        self._service.metrics.count_error(self._caller.transport, error.code)

    def unfinished(self, id_: str | None) -> ServedUtterance | None:
        utterance = self._queue.get(id_ or "")
        return utterance if utterance and utterance.reason is None else None

    def _held_s(self) -> float:
        return sum(utterance.outbox.held_s for utterance in self._queue.values() if utterance.job.live)


def _new_id() -> str:
    return f"u-{secrets.token_hex(6)}"
