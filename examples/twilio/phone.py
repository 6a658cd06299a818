"""Answers telephone calls that Twilio sends as media streams. The caller can interrupt by speaking.

    export TWILIO_AUTH_TOKEN=...
    python examples/twilio/phone.py --url wss://phone.example.com/calls

docs/how-to/twilio.md has the steps. Put your own recogniser and language model in `answer`.
"""

import argparse
import asyncio
import base64
import contextlib
import hmac
import logging
import os
import sys
from collections.abc import AsyncIterator
from urllib.parse import urlsplit

import uvicorn
from media_stream import RATE, MediaStream, StreamError
from starlette.applications import Starlette
from starlette.routing import WebSocketRoute
from starlette.websockets import WebSocket, WebSocketDisconnect

from voxwire.client import Client, SpeechError, Utterance, connect

History = list[dict[str, str]]

GREETING = "Hello, and thank you for calling. I could talk for a long time, so please interrupt me whenever you like."
_PCM_BYTES_PER_MS = 2 * RATE // 1000
_MAX_RECORDING_BYTES = 120_000 * _PCM_BYTES_PER_MS  # When the recording is full, its oldest audio goes.
_MARGIN_MS = 200  # is kept on each side of the caller's speech, for soft sounds that the detector misses
_MAX_MESSAGE_BYTES = 1 << 16

_log = logging.getLogger("phone")


async def answer(pcm: bytes, history: History) -> AsyncIterator[str]:
    """Yield the text of the answer to `pcm`, which is the caller's speech as 8 kHz s16le.

    Put yours here: recognise the speech, add it to `history`, and yield your language model's tokens.
    """
    yield f"I listened for {len(pcm) / _PCM_BYTES_PER_MS / 1000:.1f} seconds. "
    yield "I cannot understand words yet, because nobody has given me a recogniser or a language model."


async def _greeting() -> AsyncIterator[str]:
    yield GREETING


class PhoneCall:
    """Carries audio between one media stream and one voxwire session, and takes turns with the caller."""

    def __init__(self, stream: MediaStream, voxwire: Client) -> None:
        self._stream, self._voxwire = stream, voxwire
        self._history: History = []
        self._recording, self._forgotten_bytes = bytearray(), 0
        self._utterance: Utterance | None = None
        self._speaking: list[asyncio.Task[None]] = []
        self._tasks = asyncio.TaskGroup()

    async def run(self) -> None:
        """Return when the caller hangs up."""
        await self._voxwire.listen(sample_rate=RATE)
        async with self._tasks:
            await self._speak(_greeting())
            following = self._tasks.create_task(self._follow_events())
            async for pcm in self._stream.caller_audio():
                self._record(pcm)
                await self._voxwire.send_audio(pcm)
            for task in (following, *self._speaking):
                task.cancel()
        await self._remember_what_was_heard()

    async def _follow_events(self) -> None:
        began_ms = 0
        async for event in self._voxwire.events():
            match event:
                case {"type": "paused"}:
                    await self._stream.pause()
                    if self._utterance:
                        await self._utterance.played(self._stream.played_ms)
                case {"type": "resumed", "audio_ms": audio_ms}:
                    await self._stream.resume(audio_ms)
                case {"type": "cancelled"}:
                    await self._stop_speaking()
                case {"type": "speech_started", "at_ms": at_ms}:
                    began_ms = at_ms
                # A sound that was too short to cancel the speech gets no answer.
                case {"type": "speech_stopped", "at_ms": ended_ms} if not self._stream.is_speaking:
                    await self._stop_speaking()
                    pcm = self._recorded(began_ms - _MARGIN_MS, ended_ms + _MARGIN_MS)
                    await self._speak(answer(pcm, self._history))
                case {"type": "error", "message": message}:
                    _log.warning("call %s: %s", self._stream.sid, message)

    async def _speak(self, texts: AsyncIterator[str]) -> None:
        self._utterance = utterance = await self._voxwire.speak(more=True, format="mulaw", sample_rate=RATE)

        async def write() -> None:
            async for text in texts:
                await utterance.append(text)
            await utterance.end()

        async def play() -> None:
            async for mulaw in utterance:
                await self._stream.play(mulaw)

        self._speaking = [self._tasks.create_task(write()), self._tasks.create_task(play())]

    async def _stop_speaking(self) -> None:
        for task in self._speaking:
            task.cancel()
        await self._remember_what_was_heard()
        await self._stream.drop()

    async def _remember_what_was_heard(self) -> None:
        """A cancel says what was heard up to Twilio's last mark, even of an utterance that has already ended."""
        utterance, self._utterance = self._utterance, None
        if utterance and (heard := (await utterance.cancel(self._stream.played_ms))["heard_text"]):
            self._history.append({"role": "assistant", "content": heard})
            _log.info("call %s heard: %r", self._stream.sid, heard)

    def _record(self, pcm: bytes) -> None:
        self._recording += pcm
        excess_bytes = max(0, len(self._recording) - _MAX_RECORDING_BYTES)
        del self._recording[:excess_bytes]
        self._forgotten_bytes += excess_bytes

    def _recorded(self, from_ms: int, to_ms: int) -> bytes:
        """The times are on the microphone's clock, which counts the audio that voxwire was sent."""
        start, end = (max(0, ms * _PCM_BYTES_PER_MS - self._forgotten_bytes) for ms in (from_ms, to_ms))
        return bytes(self._recording[start:end])


def is_signed(signature: str, url: str, auth_token: str) -> bool:
    """Twilio signs the stream's public URL with the account's token. The URL may have gained a last slash."""
    digests = (hmac.digest(auth_token.encode(), form.encode(), "sha1") for form in (url, f"{url}/"))
    return any(hmac.compare_digest(base64.b64encode(digest), signature.encode()) for digest in digests)


def create_app(url: str, auth_token: str, voxwire_url: str, api_key: str | None = None) -> Starlette:
    async def take_call(socket: WebSocket) -> None:
        if not is_signed(socket.headers.get("X-Twilio-Signature", ""), url, auth_token):
            _log.warning("refused a stream that is not signed for %s: check --url and TWILIO_AUTH_TOKEN", url)
            await socket.close()
            return
        await socket.accept()
        stream, close_code = MediaStream(socket), 1000
        try:
            await stream.wait_for_start()
            async with connect(voxwire_url, api_key=api_key) as voxwire:
                await PhoneCall(stream, voxwire).run()
        except* WebSocketDisconnect:
            pass  # The caller hung up while audio was being sent.
        except* (StreamError, SpeechError) as errors:
            _log.error("call %s failed: %s", stream.sid, errors.exceptions[0])
            close_code = 1011
        with contextlib.suppress(WebSocketDisconnect, RuntimeError):  # Twilio may have closed it first.
            await socket.close(close_code)

    return Starlette(routes=[WebSocketRoute("/{path:path}", take_call)])


def main() -> None:
    parser = argparse.ArgumentParser(description="Answer Twilio's calls. It needs TWILIO_AUTH_TOKEN to be set.")
    parser.add_argument("--url", required=True, help="the public wss:// address, exactly as in your <Stream>")
    parser.add_argument("--voxwire", default="http://127.0.0.1:8091", help="default: %(default)s")
    parser.add_argument("--api-key", default=os.environ.get("VOXWIRE_API_KEY"), help="default: $VOXWIRE_API_KEY")
    parser.add_argument("--port", type=int, default=8093, help="on loopback; default: %(default)s")
    flags = parser.parse_args()
    if urlsplit(flags.url).scheme != "wss":
        parser.error(f"--url must begin with wss://, as Twilio requires, got {flags.url}")
    if not (auth_token := os.environ.get("TWILIO_AUTH_TOKEN")):
        sys.exit("Set TWILIO_AUTH_TOKEN to your Twilio account's auth token, so that only Twilio can call.")
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    app = create_app(flags.url, auth_token, flags.voxwire, flags.api_key)
    uvicorn.run(app, port=flags.port, ws="websockets-sansio", ws_max_size=_MAX_MESSAGE_BYTES)


if __name__ == "__main__":
    main()
