"""ElevenLabs', Cartesia's and Wyoming's connections on one engine, under any order of messages, steps, reads and time.

Queues take the place of sockets, and the event loop runs only when the test lets it.
"""

import asyncio
import contextlib
import io
import json
from dataclasses import dataclass
from functools import partial

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import rule
from starlette.websockets import WebSocket
from wyoming.event import read_event

from tests.session.machine import COUNTS, MAX_MESSAGE_BYTES, MAX_TEXT_CHARS, SETTINGS, TEXTS, EngineMachine, assert_says
from voxwire.access.accounts import Caller
from voxwire.base.throttle import Allowance
from voxwire.config import Config
from voxwire.dialects.cartesia.routes import CARTESIA
from voxwire.dialects.elevenlabs.routes import ELEVENLABS
from voxwire.dialects.hosted.api import Backing
from voxwire.dialects.leniency import Leniency
from voxwire.dialects.wyoming.conversation import WyomingDialect
from voxwire.dialects.wyoming.framing import encode_event
from voxwire.tools.bench.wordings import CartesiaWording, ElevenLabsWording, wyoming_reply
from voxwire.transports.tcp import HungUp, TcpConnection

pytestmark = pytest.mark.computing

BUSY = {"rate_limited", "rate_limit_exceeded", "overloaded", "system_busy", "timeout"}
GARBAGE = st.sampled_from(["{", "[]", '{"type": "dance"}', '{"context_id": 5}', "[" * 500, b"\xff"])
BAD_TEXTS = st.sampled_from([5, "7" * MAX_MESSAGE_BYTES])
CONFIG = Config.model_validate(SETTINGS)


@dataclass
class Asked:
    text: str = ""
    audio: bytes = b""
    is_open: bool = True
    is_cancelled: bool = False
    is_spoilt: bool = False  # by a bad message
    ending: str | None = None  # "complete", or the code of an error

    def deserves(self, code):
        if code == "internal":
            return "CRASH" in self.text or "NAN" in self.text
        return code in BUSY or self.is_spoilt or (code == "too_large" and len(self.text) > MAX_TEXT_CHARS)


class Connection:
    """A client that checks all that it reads. The server's sends block once four are unread."""

    is_serial = False  # If so, replies have no ids, and an error ends the connection.

    def __init__(self, machine, account):
        self.service, self.settle = machine.rig.service, machine.settle
        self.incoming, self.outgoing = asyncio.Queue(), asyncio.Queue(4)
        self.asked, self.unanswered_garbage, self.is_over = {}, 0, False
        self.task = machine.loop.create_task(self.serve(Caller(account, "request", "websocket")))

    def send(self, *frames):
        for frame in frames:
            self.incoming.put_nowait(frame)

    def say(self, place, text, is_last):
        """Add text to one of the open requests, or begin another."""
        ids = [id_ for id_, asked in self.asked.items() if asked.is_open]
        place = 0 if self.is_serial else place
        is_first = place >= len(ids)
        asked = self.asked.setdefault(id_ := str(len(self.asked)) if is_first else ids[place], Asked())
        self.send(*self.frames(id_, text, is_first, is_last))
        asked.is_open = not is_last
        if isinstance(text, str) and len(text) < MAX_MESSAGE_BYTES:
            asked.text += text
        else:
            asked.is_spoilt, asked.text = True, asked.text + "LOST "

    def send_garbage(self, frame):
        self.unanswered_garbage += 1
        self.send(frame)

    def hang_up(self):
        self.is_over = True
        self.send(None)
        for asked in self.asked.values():
            asked.is_open, asked.is_cancelled = False, True

    def cancel(self, place):
        self.hang_up()

    def unfinished(self):
        return [asked for asked in self.asked.values() if not (asked.ending or asked.is_cancelled)]

    def read(self, count):
        for _ in range(count):
            if self.outgoing.empty():
                self.settle()
            if self.outgoing.empty():
                return
            for reply in self.replies(self.outgoing.get_nowait()):
                self.check(reply)

    def check(self, reply):
        if reply.error and reply.id is None:
            self.check_error(reply.error.code)
            return
        asked = next(it for it in self.asked.values() if not it.ending) if self.is_serial else self.asked[reply.id]
        if reply.error:
            assert asked.deserves(reply.error.code), reply.error
            assert asked.ending != "complete" or asked.is_spoilt
            asked.ending = reply.error.code
        elif reply.pcm:
            assert asked.ending is None
            asked.audio += reply.pcm
        elif reply.is_last and asked.ending in (None, "complete"):
            assert (asked.ending, asked.is_open) == (None, False)
            asked.ending = "complete"
        if reply.error or reply.is_last:
            assert_says(asked.audio, asked.text, asked.ending == "complete" and not asked.is_cancelled)

    def check_error(self, code):
        if not self.is_serial:
            self.unanswered_garbage -= 1
            return
        unended = [asked for asked in self.asked.values() if not asked.ending]
        assert self.unanswered_garbage or any(asked.deserves(code) for asked in unended), code
        self.is_over = True
        for asked in unended:
            asked.ending = code
            assert_says(asked.audio, asked.text, is_whole=False)


class Hosted(Connection):
    async def serve(self, caller):
        scope = {"type": "websocket", "query_string": b"output_format=pcm_48000", "headers": [], "caller": caller}
        scope |= {"path_params": {"voice_id": "default"}, "request_id": "request", "error_form": self.api.errors}
        opening = [{"type": "websocket.connect"}]

        async def receive():
            if opening:
                return opening.pop()
            if (frame := await self.incoming.get()) is None:
                return {"type": "websocket.disconnect", "code": 1006}
            return {"type": "websocket.receive", "text" if isinstance(frame, str) else "bytes": frame}

        (accept,) = (accept for path, accept in self.api.sockets.items() if path.endswith(self.path))
        backing = Backing(self.api, lambda: self.service, Leniency(False), 1e9)
        await accept(backing, WebSocket(scope, receive, self.outgoing.put))

    def frames(self, id_, text, is_first, is_last):
        return self.wording.say(id_, text or " ", is_last)

    def replies(self, message):
        return [self.wording.read(json.loads(message["text"]))] if "text" in message else []

    def cancel(self, place):
        for id_ in list(self.asked)[-1 - place :][:1]:
            self.asked[id_].is_open, self.asked[id_].is_cancelled = False, True
            self.send(*self.wording.cancel(id_))


class Cartesia(Hosted):
    api, path, wording = CARTESIA, "/websocket", CartesiaWording("default")


class MultiStreamInput(Hosted):
    api, path, wording = ELEVENLABS, "/multi-stream-input", ElevenLabsWording("default")


class StreamInput(MultiStreamInput):
    path, is_serial, cancel = "/stream-input", True, Connection.cancel

    def frames(self, id_, text, is_first, is_last):
        self.is_over |= is_last
        return [json.dumps({"text": each}) for each in [text or " "] + [""] * is_last]

    def send_garbage(self, frame):
        self.is_over = True
        super().send_garbage(frame)


class Wyoming(Connection):
    is_serial = True

    async def serve(self, caller):
        async def fill():
            if (content := await self.incoming.get()) is None:
                raise HungUp
            connection._unread += content

        service = self.service
        connection = TcpConnection(None, "client", Allowance(service.throttle), 1e9)
        connection._fill, connection.send = fill, self.outgoing.put
        admit = partial(contextlib.nullcontext, caller)
        dialect = WyomingDialect(CONFIG, lambda: service, admit, service.metrics, service.throttle, 1e9)
        with contextlib.suppress(HungUp):
            await dialect.serve(connection, lambda: None)

    def frames(self, id_, text, is_first, is_last):
        start, stop = encode_event("synthesize-start") * is_first, encode_event("synthesize-stop") * is_last
        events = start + encode_event("synthesize-chunk", {"text": text}) + stop
        return events[:30], events[30:]

    def send_garbage(self, frame):
        self.is_over |= "dance" not in str(frame)
        super().send_garbage((frame if isinstance(frame, bytes) else frame.encode()) + b"\n")

    def replies(self, content):
        file = io.BytesIO(content)
        return [wyoming_reply(it.type, it.data, it.payload) for it in iter(lambda: read_event(file), None)]

    def check_error(self, code):
        if code == "unsupported":
            self.unanswered_garbage -= 1
        else:
            super().check_error(code)


KINDS = [MultiStreamInput, Cartesia, Wyoming, StreamInput]
WHO, PLACES = st.sampled_from([0, 0, 1, 1, 2, 3]), st.integers(0, 2)


class StillLoop(asyncio.SelectorEventLoop):
    def time(self):
        return 0.0  # No real timeout can come, however slow the machine is.


class Dialects(EngineMachine):
    def __init__(self):
        super().__init__()
        self.runner = asyncio.Runner(loop_factory=StillLoop)
        self.loop, self.latest, self.connections = self.runner.get_loop(), {}, []

    def connection(self, who):
        if who not in self.latest or self.latest[who].is_over:
            self.latest[who] = KINDS[who](self, self.accounts[len(self.connections) % 3 > 0])
            self.connections.append(self.latest[who])
        return self.latest[who]

    def settle(self):
        while self.clock.run_due() or self.loop._ready:
            self.loop.stop()  # after one round
            self.loop.run_forever()

    @rule(who=WHO, place=PLACES, text=TEXTS, is_last=st.booleans())
    def say(self, who, place, text, is_last):
        self.connection(who).say(place, text, is_last)

    @rule(who=WHO, place=PLACES, text=BAD_TEXTS, goes_on=st.booleans())
    def say_something_bad(self, who, place, text, goes_on):
        (connection := self.connection(who)).say(place, text, is_last=False)
        if goes_on:  # The client has not yet heard of the refusal.
            connection.say(place, "8 9. ", is_last=True)

    @rule(who=WHO, frame=GARBAGE)
    def send_garbage(self, who, frame):
        self.connection(who).send_garbage(frame)

    @rule(who=WHO, place=PLACES, hangs_up=st.booleans())
    def interrupt(self, who, place, hangs_up):
        self.connection(who).hang_up() if hangs_up else self.connection(who).cancel(place)
        self.settle()
        self.engine.run_once()
        assert len(self.backend.streams) <= sum(len(each.unfinished()) for each in self.connections)

    @rule(who=WHO, steps=st.sampled_from([1, 4]))
    def interrupt_a_long_sentence(self, who, steps):
        """Its slot is free after one turn of the engine, whether or not the client reads."""
        (connection := self.connection(who)).say(9, "99 " * 20, is_last=True)
        self.run(steps, 0)
        connection.cancel(0)
        self.settle()
        self.engine.run_once()
        assert not any("99" in stream.text for stream in self.backend.streams)

    @rule(who=WHO, count=COUNTS)
    def read(self, who, count):
        self.connection(who).read(count)

    def everything_ends_by_itself(self):
        with self.runner:
            for each in self.connections:
                while any(asked.is_open for asked in each.asked.values()):
                    each.say(0, "", is_last=True)
            for _ in range(200):
                self.run(50, 5)
                for each in self.connections:
                    each.read(10_000)
                if not any(each.unfinished() for each in self.connections):
                    break
            for each in self.connections:
                assert not each.unfinished()
                assert each.is_over or not each.unanswered_garbage
                each.hang_up()
                each.read(10_000)
                each.task.result()
            assert not self.rig.service.registry.sessions


TestDialects = Dialects.TestCase
TestDialects.settings = settings(max_examples=40, stateful_step_count=30)
