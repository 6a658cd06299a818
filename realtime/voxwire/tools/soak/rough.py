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

from voxwire.tools.bench.prompts import PROMPTS
from voxwire.tools.soak.lines import Line, line, small_socket

TRANSPORTS = "websocket", "webrtc", "http"
MANNERS = "cancels", "does not read", "vanishes", "malformed"

_CHAPTER = " ".join(PROMPTS * 4)
_ROUND_TIMEOUT_S = 30
_GARBAGE: list[str | bytes] = [
    *("", "{", "null", "[]", '{"type": 7}', '{"type": "append"}', '{"type": "cancel", "played_ms": -1}'),
    *('{"type": "speak", "id": []}', '"\\ud800"', "[" * 5000, "[" + "0," * 20_000 + "0]", b"\xff\x00\xfe"),
]
_BAD_FIELDS: list[dict[str, object]] = [
    {"text": 5},
    {"text": "A.", "speed": 99},
    {"text": "A.", "voice": "nobody"},
    {"text": "A.", "tone": 1},
]


@dataclass
class Tally:
    rounds: Counter[tuple[str, str]] = field(default_factory=Counter)  # by manner and transport
    speaks: int = 0
    faults: list[str] = field(default_factory=list)


def misbehave(url: str, key: str, duration_s: float, deaf_s: float) -> Tally:
    return asyncio.run(_Crowd(url, key, deaf_s).run(duration_s))


class _Crowd:
    def __init__(self, url: str, key: str, deaf_s: float) -> None:
        self._url, self._key, self._deaf_s = url, key, deaf_s
        self._chance, self._tally = random.Random(0), Tally()

    async def run(self, duration_s: float) -> Tally:
        until_s = time.monotonic() + duration_s

        async def keep_on(manner: str, first: int) -> None:
            for turn in itertools.count(first):
                if time.monotonic() > until_s and turn >= first + len(TRANSPORTS):
                    return
                await asyncio.sleep(self._chance.uniform(0.2, 2))
                await self._round(manner, TRANSPORTS[turn % len(TRANSPORTS)])

        await asyncio.gather(*(keep_on(manner, first) for first, manner in enumerate(MANNERS)))
        return self._tally

    async def _round(self, manner: str, transport: str) -> None:
        self._tally.rounds[manner, transport] += 1
        try:
            async with asyncio.timeout(_ROUND_TIMEOUT_S + self._deaf_s):
                if transport == "http":
                    await self._over_http(manner)
                else:
                    async with line(self._url, self._key, transport) as opened:
                        await self._on_line(manner, opened)
        except Exception as error:
            self._tally.faults.append(f"{manner}, {transport}: {error!r}")

    async def _on_line(self, manner: str, opened: Line) -> None:
        chance = self._chance
        if manner == "vanishes":
            await opened.speak(text=chance.choice(PROMPTS))
            await opened.until("start", "done")
            opened.vanish()
            return
        if manner == "cancels":
            for _ in range(chance.randint(1, 3)):
                await opened.speak(text=chance.choice(PROMPTS), more=chance.random() < 0.3, marks=True)
            await asyncio.sleep(chance.choice([0, 0.02, 0.3, 1.5]))
        elif manner == "does not read":
            await opened.speak(text=_CHAPTER, marks=True)
            await opened.stop_reading(self._deaf_s)
        else:
            for frame in chance.sample(_GARBAGE, 6):
                await opened.send(frame)
                await opened.until("error")
            await opened.speak(**chance.choice(_BAD_FIELDS))
        await opened.settle()
        await opened.settle()  # A second `done` would have come by now.
        self._tally.speaks += len(opened.asked)
        if opened.answers != Counter(opened.asked):
            raise ValueError(f"asked for {opened.asked}, and was answered {dict(opened.answers)}")

    async def _over_http(self, manner: str) -> None:
        if manner == "malformed":
            for body in self._chance.sample(_GARBAGE, 6):
                async with self._posted(body) as (reader, _):
                    await _expect(reader, b"400", b"413")
            return
        text = _CHAPTER if manner == "does not read" else self._chance.choice(PROMPTS)
        async with self._posted(json.dumps({"input": text, "stream": True})) as (reader, writer):
            if manner == "vanishes":
                await asyncio.sleep(self._chance.choice([0, 0.02, 0.3]))
                writer.transport.abort()
                return
            await _expect(reader, b"200", b"503")
            self._tally.speaks += 1
            await asyncio.sleep(self._deaf_s if manner == "does not read" else self._chance.random())

    @contextlib.asynccontextmanager
    async def _posted(self, body: str | bytes) -> AsyncIterator[tuple[asyncio.StreamReader, asyncio.StreamWriter]]:
        content = body.encode() if isinstance(body, str) else body
        reader, writer = await asyncio.open_connection(sock=small_socket(self._url))
        headers = f"Host: localhost\r\nAuthorization: Bearer {self._key}\r\nContent-Length: {len(content)}"
        writer.write(f"POST /v1/audio/speech HTTP/1.1\r\n{headers}\r\n\r\n".encode() + content)
        with contextlib.closing(writer):
            yield reader, writer


async def _expect(reader: asyncio.StreamReader, *statuses: bytes) -> None:
    if (status_line := await reader.readline())[9:12] not in statuses:
        raise ValueError(f"the server answered {status_line!r}")
