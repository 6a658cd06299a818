"""Private. What both plugins need: a connection that reopens, and a reply that knows how much of it has been spoken."""

import asyncio
import contextlib
import math
import time
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import Any, NamedTuple

from voxwire.audio.playback import PlaybackClock
from voxwire.client import Client, SpeakOptions, SpeechError, Utterance, _VoiceOptions
from voxwire.text import cuts

_CANCEL_TIMEOUT_S = 0.5
_HELD_BACK_S = 0.04  # While text is still to come, the server keeps the last part of a 20 ms frame.
_SILENCE_S = 0.02


class ReplyWord(NamedTuple):
    end: int  # in the reply's text
    start_s: float  # from the start of the packet that it comes with
    end_s: float


class Packet(NamedTuple):
    pcm: bytes
    duration_s: float
    words: list[ReplyWord]  # those that begin in it


class Stalled(SpeechError):
    """The server has text to speak, and sends nothing."""


class Connection:
    """A client that is opened when it is first needed, and again after it has been lost."""

    def __init__(self, open_client: Callable[[], Awaitable[Client]]) -> None:
        self._open_client, self._opening = open_client, asyncio.Lock()
        self._client: Client | None = None

    async def client(self) -> Client:
        async with self._opening:
            if self._client is None or self._client._lost:
                self._client = await self._open_client()
            return self._client

    async def wait_until_lost(self) -> None:
        if self._client:
            await asyncio.wait([self._client._reading])

    async def close(self) -> None:
        client, self._client = self._client, None
        if client:
            await client._close()


class Reply:
    """One answer of a language model. It is one utterance, unless a failure or a long pause ends that early."""

    def __init__(self, connection: Connection, options: _VoiceOptions, sample_rate: int) -> None:
        self.text = ""
        self._connection, self._sample_rate = connection, sample_rate
        self._options: SpeakOptions = {
            **options,
            "sample_rate": sample_rate,
            "marks": True,
            "face": None,
            "format": None,
            "bit_rate": None,
        }
        self.is_ended = False
        self._flushes: list[int] = []
        self._changed = asyncio.Event()
        # Places in the text: where the last word ends that has been given a time, has begun, and has been spoken.
        self._timed = self._begun = self._spoken = 0
        self._listener = PlaybackClock()
        self._owed_since_s: float | None = None
        self._wait: asyncio.Timeout | None = None
        self._timeout_s = math.inf

    def append(self, text: str) -> None:
        self.text += text
        self._on_change()

    def flush(self) -> None:
        self._flushes.append(len(self.text))
        self._on_change()

    def end(self) -> None:
        self.is_ended = True
        self._on_change()

    async def wait_for_end(self) -> None:
        await self._until(lambda: self.is_ended)

    async def speech(self, timeout_s: float = math.inf) -> AsyncGenerator[Packet, None]:
        """Yield the audio from the first word that has not been spoken. After a `SpeechError`, it can be called again.

        `timeout_s` is how long the server may leave the listener in silence while it has a sentence to speak.
        """
        self._timeout_s = timeout_s
        while True:
            try:
                async with contextlib.aclosing(self._one_utterance()) as packets:
                    async for packet in packets:
                        yield packet
                break
            except SpeechError as error:
                if not self._cost_nothing(error):
                    raise
            length = len(self.text)
            await self._until(lambda: self.is_ended or len(self.text) > length)  # noqa: B023
            if self.is_ended and not _has_words(self.text[self._spoken :]):
                break
        if not self._has_audio and self.text.strip():
            # Both frameworks take a reply with no audio, such as "…", for a failure.
            yield Packet(bytes(2 * round(_SILENCE_S * self._sample_rate)), _SILENCE_S, [])

    @property
    def _has_audio(self) -> bool:
        return self._listener.dry_at_s > -math.inf

    def _cost_nothing(self, error: SpeechError) -> bool:
        """Whether an utterance ended in a pause, with nothing left to say. The next text can then start another."""
        if self.is_ended or isinstance(error, Stalled):
            return False
        is_outage = error.code in ("connection", "overloaded") and self._has_audio
        return error.code == "timeout" or (is_outage and not _has_words(self.text[self._spoken :]))

    async def _one_utterance(self) -> AsyncGenerator[Packet, None]:
        client = await self._connection.client()
        offset = self._timed = self._spoken
        utterance = await client.speak(more=True, **self._options)
        sending = asyncio.create_task(self._send_text(utterance, offset))
        coming, sounding = deque[ReplyWord](), deque[ReplyWord]()  # with times from the utterance's start
        audio_s, self._owed_since_s = 0.0, None
        try:
            while pcm := await self._next_pcm(utterance):
                coming += _take_words(utterance.marks, offset)
                self._timed = coming[-1].end if coming else self._timed
                start_s, duration_s, words = audio_s, len(pcm) / 2 / self._sample_rate, []
                audio_s += duration_s
                while coming and coming[0].start_s < audio_s - 1e-6:
                    sounding.append(word := coming.popleft())
                    if word.end > self._begun:  # A word that was cut off is said again, and reported once.
                        self._begun = word.end
                        words.append(ReplyWord(word.end, word.start_s - start_s, word.end_s - start_s))
                while sounding and sounding[0].end_s <= audio_s + _HELD_BACK_S:
                    self._spoken = sounding.popleft().end
                self._listener.add(duration_s, time.monotonic())
                yield Packet(pcm, duration_s, words)
        finally:
            sending.cancel()
            await asyncio.gather(sending, return_exceptions=True)  # A lost connection fails both halves.
            if utterance.done is None:
                with contextlib.suppress(SpeechError, TimeoutError):
                    async with asyncio.timeout(_CANCEL_TIMEOUT_S):
                        await client._send({"type": "cancel", "id": utterance.id})

    async def _send_text(self, utterance: Utterance, sent: int) -> None:
        flushes = sum(place <= sent for place in self._flushes)
        while True:
            if flushes < len(self._flushes) and self._flushes[flushes] <= sent:
                flushes += 1
                await utterance.flush()
            elif sent < len(self.text):
                start, sent = sent, self._flushes[flushes] if flushes < len(self._flushes) else len(self.text)
                await utterance.append(self.text[start:sent])
            elif self.is_ended:
                return await utterance.end()
            else:
                self._changed.clear()
                await self._changed.wait()

    async def _next_pcm(self, utterance: Utterance) -> bytes:
        """Return the next packet, or nothing at the end."""
        try:
            async with asyncio.timeout(None) as self._wait:
                self._set_deadline()
                return await anext(utterance, b"")
        except TimeoutError:
            raise Stalled("timeout", f"voxwire sent no audio for {self._timeout_s:g} s") from None
        finally:
            self._wait = None

    def _set_deadline(self) -> None:
        """Time that the language model takes does not count, and nor does time in which there is audio to play."""
        if self._wait is None or self._wait.expired() or self._timeout_s == math.inf:
            return
        now_s = time.monotonic()
        if self.is_ended or _has_sentence(self.text[self._timed :]):
            self._owed_since_s = self._owed_since_s or now_s
            left_s = max(self._owed_since_s, self._listener.dry_at_s) + self._timeout_s - now_s
            self._wait.reschedule(asyncio.get_running_loop().time() + left_s)
        else:
            self._owed_since_s = None
            self._wait.reschedule(None)

    def _on_change(self) -> None:
        self._changed.set()
        self._set_deadline()

    async def _until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            self._changed.clear()
            await self._changed.wait()


def is_finished(text: str) -> bool:
    """Whether the server would speak all of this text if no more came: "Wait." is finished, and "Ask Dr." is not."""
    return cuts.settled_length(text := text.rstrip(), has_stalled=True) == len(text)


def _has_sentence(text: str) -> bool:
    """Whether the server has enough to speak. Markup and emoji are not enough, since they may be silent."""
    start = next((index for index, character in enumerate(text) if character.isalnum()), len(text))
    window = text[start : start + cuts.WINDOW_CHARS]
    length = cuts.sentence_length(window, 0, flushed=False) or len(window) * is_finished(window)
    return length > 0 and not any(mark in text[: start + length] for mark in ("<", "```", "~~~"))


def _has_words(text: str) -> bool:
    return any(map(str.isalnum, text))


def _take_words(marks: list[dict[str, Any]], offset: int) -> list[ReplyWord]:
    words = [word for event in marks for word in event["words"]]
    marks.clear()
    return [ReplyWord(offset + word["end"], word["start_ms"] / 1000, word["end_ms"] / 1000) for word in words]
