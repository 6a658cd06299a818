"""The callers who misbehave. They have a process of their own, so that they cannot delay the listeners' clients."""

import asyncio
import contextlib
import itertools
import json
import random
import time
from collections import Counter
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

from voxwire.audio.pcm import BYTES_PER_SAMPLE
from voxwire.client import _authorization, connect
from voxwire.recognition.voice_activity import VOICE_RATE
from voxwire.tools.bench.dialects import HostedLine, WyomingLine, hosted_line, key_headers
from voxwire.tools.bench.plan import BenchPlan
from voxwire.tools.bench.prompts import PROMPTS
from voxwire.tools.bench.wordings import HOSTED, HOSTED_OVER_HTTP, SERVED_DIALECTS, wyoming_request
from voxwire.tools.soak.lines import Line, line, small_socket, stop_reading

TRANSPORTS = "websocket", "webrtc", "http", *SERVED_DIALECTS
MANNERS = "cancels", "vanishes", "does not read", "malformed"
MAX_MESSAGE_BYTES = 65536  # of the server
_WAYS_IN = *TRANSPORTS, *HOSTED_OVER_HTTP, "microphone"  # The last is a WebSocket whose user talks over the speech.

_CHAPTER = " ".join(PROMPTS * 4)
_ROUND_TIMEOUT_S = 30
_MAX_REST_S, _MAX_DEAF_S = 2.0, 15.0  # between two rounds, and for a client that does not read
_BUSY = "overloaded", "system_busy"
_GARBAGE: list[str | bytes] = [
    *("", "{", "null", "[]", '{"type": 7}', '{"type": "append"}', '{"type": "cancel", "played_ms": -1}'),
    *('{"type": "speak", "id": []}', '"\\ud800"', "[" * 5000, "[" + "0," * 20_000 + "0]", b"\xff\x00\xfe"),
]
_OVERSIZED = json.dumps({"type": "flush", "text": "a" * MAX_MESSAGE_BYTES})
_BAD_FIELDS: list[dict[str, object]] = [
    {"text": 5},
    {"text": "A.", "speed": 99},
    {"text": "A.", "voice": "nobody"},
    {"text": "A.", "tone": 1},
    {"text": "A.", "format": "opus", "sample_rate": 44100},
]


@dataclass
class Tally:
    rounds: Counter[str] = field(default_factory=Counter)  # by manner
    speaks: int = 0
    interruptions: int = 0  # by a microphone
    faults: list[str] = field(default_factory=list)


def misbehave(plan: BenchPlan, key: str) -> Tally:
    """Go on for `plan.hold_s`, and at least until every manner has been tried in every way."""
    return asyncio.run(_Crowd(plan, key).run(plan.hold_s))


class _Crowd:
    def __init__(self, plan: BenchPlan, key: str) -> None:
        self._url, self._wyoming_url, self._key = plan.url, plan.wyoming_url or "", key
        turn_s = plan.hold_s / len(_WAYS_IN)  # A short soak shortens the waits, to fit every way in.
        self._max_rest_s, self._deaf_s = min(_MAX_REST_S, turn_s / 4), min(_MAX_DEAF_S, turn_s * 3 / 4)
        self._chance, self._tally, self._users_speech = random.Random(0), Tally(), b""

    async def run(self, duration_s: float) -> Tally:
        until_s = time.monotonic() + duration_s
        async with connect(self._url, api_key=self._key) as client:
            speech = await (await client.speak(PROMPTS[0], sample_rate=VOICE_RATE)).read()
        silence = bytes(VOICE_RATE * BYTES_PER_SAMPLE)
        # Its first sound is short enough only to pause the server's speech.
        self._users_speech = speech[: len(silence) // 4] + silence + speech + silence

        async def keep_on(manner: str, first: int) -> None:
            for turn in itertools.count(first):
                if time.monotonic() > until_s and turn >= first + len(_WAYS_IN):
                    return
                await asyncio.sleep(self._chance.uniform(0.1, 1) * self._max_rest_s)
                await self._round(manner, _WAYS_IN[turn % len(_WAYS_IN)])

        await asyncio.gather(*(keep_on(manner, first) for first, manner in enumerate(MANNERS)))
        return self._tally

    async def _round(self, manner: str, way: str) -> None:
        self._tally.rounds[manner] += 1
        try:
            async with asyncio.timeout(_ROUND_TIMEOUT_S + self._deaf_s):
                if way == "http" or way in HOSTED_OVER_HTTP:
                    await self._over_http(manner, way)
                elif way == "wyoming":
                    await self._over_wyoming(manner)
                elif way == "microphone":
                    await self._talking(manner)
                elif way in HOSTED:
                    opening = hosted_line(self._url, self._key, HOSTED[way]("default"), small_socket(self._url))
                    async with opening as hosted:
                        await self._on_hosted_line(manner, hosted)
                else:
                    async with line(self._url, self._key, way) as opened:
                        await self._on_line(manner, opened, [*_GARBAGE, *[_OVERSIZED] * (way == "websocket")])
        except Exception as error:
            self._tally.faults.append(f"{manner}, {way}: {error!r}")

    async def _talking(self, manner: str) -> None:
        async with line(self._url, self._key, "websocket") as opened, asyncio.TaskGroup() as tasks:
            barge_in = self._chance.choice(["pause", "pause", "cancel"])
            await opened.send(json.dumps({"type": "listen", "sample_rate": VOICE_RATE, "barge_in": barge_in}))
            await opened.until("listening")
            talking = tasks.create_task(opened.talk(self._users_speech, speed=self._chance.choice([1, 1, 50])))
            await self._on_line(manner, opened, [*_GARBAGE, '{"type": "listen", "silence_ms": 0}'])
            talking.cancel()
            self._tally.interruptions += opened.interruptions

    async def _on_line(self, manner: str, opened: Line, garbage: list[str | bytes]) -> None:
        chance = self._chance
        if manner == "vanishes":
            await opened.speak(text=chance.choice(PROMPTS))
            await opened.until("start", "done", "paused")
            opened.vanish()
            return
        if manner == "cancels":
            for _ in range(chance.randint(1, 3)):
                await opened.speak(
                    text=chance.choice(PROMPTS), more=chance.random() < 0.3, marks=True, **self._format(opened)
                )
            await asyncio.sleep(chance.choice([0, 0.02, 0.3, 1.5]))
        elif manner == "does not read":
            await opened.speak(text=_CHAPTER, marks=True)
            await opened.stop_reading(self._deaf_s)
        else:
            for frame in chance.sample(garbage, 6):
                await opened.send(frame)
                if isinstance(frame, str):  # A microphone would take the bytes.
                    await opened.until("error")
            await opened.speak(**chance.choice(_BAD_FIELDS))
        await opened.settle()
        await opened.settle()  # A second `done` would have come by now.
        self._tally.speaks += len(opened.asked)
        if opened.answers != Counter(opened.asked):
            raise ValueError(f"asked for {opened.asked}, and was answered {dict(opened.answers)}")

    def _format(self, opened: Line) -> dict[str, str]:
        return {} if opened.is_call else {"format": self._chance.choice(["s16le", "mulaw", "opus", "mp3"])}

    async def _on_hosted_line(self, manner: str, hosted: HostedLine) -> None:
        chance, asked = self._chance, list[str]()
        if manner == "vanishes":
            await hosted.say(chance.choice(PROMPTS))
            await hosted.receive()
            hosted.socket.transport.abort()
            return
        if manner == "cancels":
            asked = [await hosted.say(chance.choice(PROMPTS), chance.random() < 0.7) for _ in range(3)]
            await asyncio.sleep(chance.choice([0, 0.02, 0.3, 1.5]))
        elif manner == "does not read":
            asked = [await hosted.say(_CHAPTER)]
            await stop_reading(hosted.socket, self._deaf_s)
        else:
            for frame in (*chance.sample(_GARBAGE, 5), _OVERSIZED):
                await hosted.socket.send(frame)
                await _expect_error(hosted)
        for id_ in asked:
            await hosted.cancel(id_)
        # Cartesia does not answer a cancel. The socket must still speak, and must not go on with what was cancelled.
        last_id, ends, has_begun = await hosted.say("Go on."), Counter[str | None](), False
        while not ends[last_id]:
            reply = await hosted.receive()
            ends[reply.id] += reply.is_last
            has_begun |= reply.id == last_id
            if has_begun and reply.id != last_id:
                raise ValueError(f"context {reply.id} went on after its cancel")
            if reply.id == last_id and reply.error and reply.error.code not in _BUSY:
                raise reply.error
        self._tally.speaks += len(asked) + 1
        if max(ends.values()) > 1:
            raise ValueError(f"a context ended more than once: {dict(ends)}")

    async def _over_wyoming(self, manner: str) -> None:
        if manner == "malformed":
            for frame in (*self._chance.sample(_GARBAGE, 5), _OVERSIZED):
                async with _sent(self._wyoming_url, _as_bytes(frame) + b"\n") as (reader, _):
                    await _expect_error(WyomingLine(reader))
            return
        text = _CHAPTER if manner == "does not read" else self._chance.choice(PROMPTS)
        request = wyoming_request(text, "default")
        if manner == "vanishes":  # It may go in the middle of an event.
            request = request[: self._chance.randint(1, 2 * len(request))]
        async with _sent(self._wyoming_url, request) as (reader, writer):
            if manner == "vanishes":
                await self._vanish(writer)
                return
            if (error := (await WyomingLine(reader).receive()).error) and error.code not in _BUSY:
                raise error
            await self._stay(manner)

    async def _over_http(self, manner: str, way: str) -> None:
        text = _CHAPTER if manner == "does not read" else self._chance.choice(PROMPTS)
        path, headers, body = "/v1/audio/speech", _authorization(self._key), {"input": text, "stream": True}
        if way in HOSTED_OVER_HTTP:
            wording = HOSTED_OVER_HTTP[way]("default")
            path, headers, body = wording.http_path, key_headers(wording, self._key), wording.body(text)
        if manner == "malformed":
            for garbage in (*self._chance.sample(_GARBAGE, 5), _OVERSIZED):
                async with _sent(self._url, _post(path, headers, garbage)) as (reader, _):
                    await _expect(reader, b"400", b"413", b"422")
            return
        async with _sent(self._url, _post(path, headers, json.dumps(body))) as (reader, writer):
            if manner == "vanishes":
                await self._vanish(writer)
                return
            await _expect(reader, b"200", b"503")
            await self._stay(manner)

    async def _vanish(self, writer: asyncio.StreamWriter) -> None:
        await asyncio.sleep(self._chance.choice([0, 0.02, 0.3]))
        writer.transport.abort()

    async def _stay(self, manner: str) -> None:
        """Count a request whose answer has begun, and wait before hanging up."""
        self._tally.speaks += 1
        await asyncio.sleep(self._deaf_s if manner == "does not read" else self._chance.random())


@contextlib.asynccontextmanager
async def _sent(url: str, content: bytes) -> AsyncIterator[tuple[asyncio.StreamReader, asyncio.StreamWriter]]:
    reader, writer = await asyncio.open_connection(sock=small_socket(url))
    with contextlib.closing(writer):
        writer.write(content)
        yield reader, writer


def _post(path: str, headers: dict[str, str], body: str | bytes) -> bytes:
    headers = headers | {"Host": "localhost", "Content-Length": str(len(content := _as_bytes(body)))}
    lines = f"POST {path} HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items()), "", ""
    return "\r\n".join(lines).encode() + content


def _as_bytes(frame: str | bytes) -> bytes:
    return frame.encode() if isinstance(frame, str) else frame


async def _expect_error(opened: HostedLine | WyomingLine) -> None:
    reply = await opened.receive()
    if not reply.error or reply.error.code not in ("invalid_request", "too_large", "unsupported"):
        raise ValueError(f"garbage was answered with {reply}")


async def _expect(reader: asyncio.StreamReader, *statuses: bytes) -> None:
    if (status_line := await reader.readline())[9:12] not in statuses:
        raise ValueError(f"the server answered {status_line!r}")
