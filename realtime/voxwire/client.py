"""An async client for `/v1/stream`. This module is public.

async with connect("http://127.0.0.1:8091") as client:
    utterance = await client.speak("Hello.")
    async for pcm in utterance:
        play(pcm)
"""

import asyncio
import contextlib
import itertools
import json
import secrets
from collections import deque
from collections.abc import AsyncIterator
from typing import Any, Literal, NamedTuple, TypedDict, Unpack
from urllib.parse import urlsplit
from weakref import WeakSet

import websockets
from websockets.asyncio.client import ClientConnection

__all__ = ["Client", "ListenOptions", "SpeakOptions", "SpeechError", "Utterance", "VideoFrame", "connect"]

_DEFAULT_URL = "http://127.0.0.1:8091"
_SAMPLE_BYTES = {"s16le": 2, "f32le": 4}
_TELEPHONE_RATES = {"mulaw": 8000, "alaw": 8000}
_READY_TIMEOUT_S = _CLOSE_TIMEOUT_S = 10.0
_LISTENING_EVENTS = frozenset({"listening", "speech_started", "speech_stopped", "paused", "resumed"})
_MAX_UNREAD_EVENTS = 3000  # a minute of forwarded audio


class _VoiceOptions(TypedDict, total=False):
    """The options that a plugin leaves to its user."""

    voice: str | None
    instructions: str | None
    language: str | None
    speed: float | None
    seed: int | None
    normalize: bool | None
    lexicon: dict[str, str] | None
    cfg_value: float | None
    inference_timesteps: int | None
    live: bool | None


class _Face(TypedDict, total=False):
    format: Literal["arkit", "oculus", "vrm"]
    fps: float


class SpeakOptions(_VoiceOptions, total=False):
    """The protocol's options. None is the same as leaving an option out."""

    sample_rate: int | None
    marks: bool | None
    face: _Face | None
    format: Literal["s16le", "f32le", "mulaw", "alaw", "opus", "ogg_opus", "mp3"] | None
    bit_rate: int | None


class ListenOptions(TypedDict, total=False):
    """The protocol's options for listening. One that is left out, or is None, keeps its value."""

    sample_rate: int | None
    barge_in: Literal["off", "cancel", "pause"] | None
    min_speech_ms: int | None
    silence_ms: int | None
    forward: bool | None


class VideoFrame(NamedTuple):
    """The audio that plays during one frame of video, and the face's weights by name as it begins."""

    pcm: bytes
    weights: dict[str, float]


class SpeechError(Exception):
    """`code` is one of the protocol's, or `connection` if the server could not be reached or went away."""

    def __init__(self, code: str, message: str, retry_after_s: int | None = None) -> None:
        super().__init__(f"{code}: {message}")
        self.code = code
        self.message = message
        self.retry_after_s = retry_after_s


def _error_in(fields: dict[str, Any]) -> SpeechError:
    return SpeechError(fields["code"], fields["message"], fields.get("retry_after_s"))


class _Poses:
    """Takes the frames of a face out of an utterance's growing list of `marks` events."""

    def __init__(self, marks: list[dict[str, Any]]) -> None:
        self._marks, self._events_read = marks, 0
        self.names: list[str] = []
        self.fps = 0.0
        self.waiting: deque[list[float]] = deque()

    @property
    def rest(self) -> dict[str, float]:
        return {name: int(name == "sil") for name in self.names}

    def read(self) -> None:
        for event in self._marks[self._events_read :]:
            if frames := event.pop("frames", None):
                self.names, self.fps = frames.get("names", self.names), frames["fps"]
                self.waiting += frames["values"]
        self._events_read = len(self._marks)


class Utterance:
    """Iterate over it for audio as it arrives, which is s16le unless `speak` named a format. Made by `Client.speak`."""

    def __init__(self, client: "Client", id_: str, sample_rate: int) -> None:
        self.id = id_
        self.sample_rate = sample_rate
        self._format = "s16le"
        self.done: dict[str, Any] | None = None
        self.marks: list[dict[str, Any]] = []  # each event comes before the audio in which its marks begin
        self._client = client
        # Holds what has not been read, at most this utterance's audio, so that no reader can block another.
        self._packets: deque[bytes] = deque()
        self._has_face = self._is_dropped = False
        self._error: SpeechError | None = None
        self._changed = asyncio.Event()

    def __aiter__(self) -> "Utterance":
        return self

    async def __anext__(self) -> bytes:
        while not self._packets:
            if self._error:
                raise self._error
            if self.done:
                raise StopAsyncIteration
            self._changed.clear()
            await self._changed.wait()
        return self._packets.popleft()

    async def read(self) -> bytes:
        """All the audio that has not been read yet, once the utterance is done."""
        if self._format == "opus":
            raise ValueError('Opus packets cannot be decoded once joined: use async for, or format="ogg_opus"')
        return b"".join([packet async for packet in self])

    async def video_frames(self) -> AsyncIterator[VideoFrame]:
        """Yield the audio a frame at a time, with the mouth's shape. It needs `face` among the options of `speak`.

        The last audio is padded with silence, and the last frame is at rest, even after a cancel. Use this in place
        of any other way of reading. It takes the `frames` out of `marks`, so that they do not pile up.
        """
        if not self._has_face:
            raise ValueError('video_frames needs a face, as in speak(text, face={"format": "arkit", "fps": 25})')
        if not (width := _SAMPLE_BYTES.get(self._format)):
            raise ValueError(f"video_frames needs the format s16le or f32le, not {self._format}")
        poses, pcm = _Poses(self.marks), bytearray(await anext(self, b""))
        if not pcm:
            return
        poses.read()
        weights = poses.rest
        for index in itertools.count():
            # Each frame's end is counted from the start, so a fraction of a sample never adds up.
            start, end = (round(frame * self.sample_rate / poses.fps) for frame in (index, index + 1))
            size = width * (end - start)
            while len(pcm) < size and (packet := await anext(self, b"")):
                pcm += packet
            poses.read()
            is_cancelled = self.done is not None and self.done["reason"] == "cancelled"
            if self._is_dropped or not poses.waiting or (is_cancelled and not pcm):
                if weights != poses.rest:
                    yield VideoFrame(bytes(size), poses.rest)
                return
            weights = dict(zip(poses.names, poses.waiting.popleft(), strict=True))
            yield VideoFrame(bytes(pcm[:size]).ljust(size, b"\0"), weights)
            del pcm[:size]

    async def append(self, text: str) -> None:
        await self._client._send({"type": "append", "id": self.id, "text": text})

    async def flush(self) -> None:
        await self._client._send({"type": "flush", "id": self.id})

    async def end(self) -> None:
        await self._client._send({"type": "end", "id": self.id})

    async def cancel(self, played_ms: float | None = None) -> dict[str, Any]:
        """Stop it, and drop its unread audio. Returns the `cancelled` event."""
        if played_ms is not None and not 0 <= played_ms < float("inf"):
            raise ValueError(f"played_ms must be zero or more, got {played_ms}")
        return await self._client._cancel({"id": self.id, "played_ms": played_ms}, [self])

    async def played(self, played_ms: float) -> None:
        """Answer a `paused` event: tell the server that the player stopped this far into the utterance."""
        if not 0 <= played_ms < float("inf"):
            raise ValueError(f"played_ms must be zero or more, got {played_ms}")
        await self._client._send({"type": "played", "id": self.id, "played_ms": played_ms})

    def _drop(self) -> None:
        self._packets.clear()
        self._is_dropped = True

    def _finish(self, done: dict[str, Any] | None, error: SpeechError | None) -> None:
        self.done, self._error = done, error
        self._changed.set()


class Client:
    """One session. Made by `connect`."""

    def __init__(self, socket: ClientConnection, ready: dict[str, Any]) -> None:
        self.ready = ready
        self._socket = socket
        self._open: dict[str, Utterance] = {}
        self._all: WeakSet[Utterance] = WeakSet()
        self._cancels: deque[tuple[str | None, asyncio.Future[dict[str, Any]]]] = deque()
        self._listens = deque[asyncio.Future[dict[str, Any]]]()
        self._heard = deque[dict[str, Any] | bytes](maxlen=_MAX_UNREAD_EVENTS)  # When it is full, the oldest go.
        self._has_heard = asyncio.Event()
        self._is_call = "sample_rate" not in ready.get("supports", ["sample_rate"])
        self._is_closing = False
        self._lost: SpeechError | None = None
        self._reading = asyncio.create_task(self._read())

    async def speak(self, text: str = "", *, more: bool = False, **options: Unpack[SpeakOptions]) -> Utterance:
        """Queue an utterance. With `more`, follow it with `append`s and an `end`. A refusal is raised on reading."""
        if reserved := options.keys() & {"id", "type"}:
            raise TypeError(f"speak sets {reserved.pop()} itself")
        format_ = options.get("format") or "s16le"
        sample_rate = options.get("sample_rate") or _TELEPHONE_RATES.get(format_) or self.ready["sample_rate"]
        utterance = Utterance(self, f"py-{secrets.token_hex(6)}", sample_rate)
        utterance._format, utterance._has_face = format_, options.get("face") is not None
        self._open[utterance.id] = utterance
        self._all.add(utterance)
        await self._send({"type": "speak", "id": utterance.id, "text": text, "more": more, **options})
        return utterance

    async def cancel(self) -> dict[str, Any]:
        """Stop every utterance, and drop their unread audio. Returns the `cancelled` event."""
        return await self._cancel({"id": None}, list(self._all))

    async def listen(self, **options: Unpack[ListenOptions]) -> dict[str, Any]:
        """Have the server listen for the user's voice, or change how. Returns the `listening` event."""
        if unknown := options.keys() - ListenOptions.__optional_keys__:
            raise TypeError(f"listen has no option {min(unknown)}")
        answer: asyncio.Future[dict[str, Any]] = asyncio.get_running_loop().create_future()
        frame = json.dumps({"type": "listen", **options})
        self._listens.append(answer)
        try:
            await self._send_frame(frame)
            return await answer
        finally:
            answer.cancel()

    async def send_audio(self, pcm: bytes | bytearray | memoryview) -> None:
        """Send the microphone's next mono s16le, at the rate given to `listen`. Send its silences too."""
        await self._send_frame(bytes(memoryview(pcm)))

    async def events(self) -> AsyncIterator[dict[str, Any] | bytes]:
        """Yield the events of listening in order, and a call's forwarded microphone as 16 kHz s16le.

        These include `cancelled` if the user's speech caused it, and an `error` that concerns the microphone.
        The iteration ends when this client closes, and raises `SpeechError` if the connection is lost.
        """
        while True:
            while self._heard:
                yield self._heard.popleft()
            if self._lost:
                if self._is_closing:
                    return
                raise self._lost
            self._has_heard.clear()
            await self._has_heard.wait()

    async def _cancel(self, fields: dict[str, Any], utterances: list[Utterance]) -> dict[str, Any]:
        answer: asyncio.Future[dict[str, Any]] = asyncio.get_running_loop().create_future()
        self._cancels.append((fields["id"], answer))
        try:
            await self._send({"type": "cancel", **fields})
            return await answer
        finally:
            answer.cancel()
            for utterance in utterances:
                utterance._drop()

    async def _send(self, message: dict[str, Any]) -> None:
        await self._send_frame(json.dumps(message))

    async def _send_frame(self, frame: str | bytes) -> None:
        if self._lost:
            raise self._lost
        try:
            await self._socket.send(frame)
        except websockets.ConnectionClosed as error:
            raise SpeechError("connection", f"the connection closed: {error}") from error

    async def _close(self) -> None:
        # It keeps reading while the socket closes, or unread audio would hold up the server's answer.
        self._is_closing = True
        await self._socket.close()
        await self._reading

    async def _read(self) -> None:
        speaking: Utterance | None = None
        cause, farewell = "by this client", ""
        try:
            while True:
                frame = await self._socket.recv()
                if isinstance(frame, str):
                    event = json.loads(frame)
                    speaking = self._open.get(event["id"]) if event["type"] == "start" else speaking
                    farewell = f" ({event['message']})" if event["type"] == "error" and "id" not in event else ""
                    self._on_event(event)
                elif self._is_call:
                    self._note_heard(frame)
                elif speaking:
                    speaking._packets.append(frame)
                    speaking._changed.set()
        except websockets.ConnectionClosed as error:
            cause = f"{error}{farewell}"
        finally:
            self._lost = SpeechError("connection", f"the connection closed: {cause}")
            for utterance in self._open.values():
                utterance._finish(None, self._lost)
            for answer in (*(answer for _, answer in self._cancels), *self._listens):
                if not answer.done():
                    answer.set_exception(self._lost)
            self._has_heard.set()

    def _note_heard(self, heard: dict[str, Any] | bytes) -> None:
        self._heard.append(heard)
        self._has_heard.set()

    def _on_listening_event(self, event: dict[str, Any]) -> None:
        is_refusal = event.get("about") == "listen"
        if (is_refusal or event["type"] == "listening") and self._listens:
            if not (answer := self._listens.popleft()).done():
                answer.set_exception(_error_in(event)) if is_refusal else answer.set_result(event)
        elif event["type"] == "cancelled":
            for utterance in list(self._all):
                if utterance.done:  # Any other reached the server after the interruption, and will be spoken.
                    utterance._drop()
        if not is_refusal:
            self._note_heard(event)

    def _on_event(self, event: dict[str, Any]) -> None:
        if self._listens and event["type"] == "error" and event["message"].startswith("type must be"):
            event |= {"about": "listen", "code": "unsupported", "message": "this server is too old to listen"}
        if event["type"] in _LISTENING_EVENTS or "about" in event or event.get("cause") == "speech":
            self._on_listening_event(event)
        # A call's other controllers have utterances of their own.
        elif event["type"] == "marks" and event["id"] in self._open:
            self._open[event["id"]].marks.append(event)
        elif event["type"] == "done" and event["id"] in self._open:
            error = event.get("error")
            self._open.pop(event["id"])._finish(event, _error_in(error) if error else None)
        elif self._cancels and event["type"] in ("cancelled", "error"):
            id_, answer = self._cancels[0]
            is_answer = id_ == event.get("id", "") or (id_ is None and event["type"] == "cancelled")
            if not is_answer:
                return
            self._cancels.popleft()
            if answer.done():
                return
            if event["type"] == "cancelled":
                answer.set_result(event)
            else:
                answer.set_exception(_error_in(event))


@contextlib.asynccontextmanager
async def connect(url: str = _DEFAULT_URL, *, api_key: str | None = None) -> AsyncIterator[Client]:
    """`url` is the server's, as `http://host:port` or as `ws://host:port/v1/stream`.

    It may also be a WebRTC call's `Location`. Then the audio goes to the call, and utterances yield none.
    """
    client = await _open(url, api_key)
    try:
        yield client
    finally:
        await client._close()


async def _open(
    url: str, api_key: str | None, timeout_s: float = _READY_TIMEOUT_S, close_timeout_s: float = _CLOSE_TIMEOUT_S
) -> Client:
    """Return a client that the server has greeted. The caller closes it."""
    async with contextlib.AsyncExitStack() as stack:
        try:
            async with asyncio.timeout(timeout_s):
                opening = websockets.connect(
                    _stream_url(url),
                    compression=None,
                    additional_headers=_authorization(api_key),
                    open_timeout=None,
                    close_timeout=close_timeout_s,
                )
                socket = await stack.enter_async_context(opening)
                first = _greeting(await socket.recv())
        except (OSError, ValueError, websockets.WebSocketException) as error:
            cause = str(error) or f"no answer in {timeout_s:g} s"
            raise SpeechError("connection", f"cannot reach voxwire at {url}: {cause}") from error
        if first["type"] != "ready":
            raise _error_in(first)
        stack.pop_all()
        return Client(socket, first)


def _greeting(frame: str | bytes) -> dict[str, Any]:
    with contextlib.suppress(ValueError):
        match event := json.loads(frame):
            case {"type": "ready"} | {"type": "error", "code": str(), "message": str()}:
                return dict(event)
    raise ValueError("what answers there does not speak voxwire's protocol")


def _authorization(api_key: str | None) -> dict[str, str]:
    return {"Authorization": f"Bearer {api_key.strip()}"} if api_key else {}


def _stream_url(url: str) -> str:
    parts = urlsplit(url if "://" in url else f"http://{url}")
    path = parts.path.rstrip("/")
    if not path.endswith("/stream"):
        path = f"{path}/stream" if "/v1/webrtc/" in path else path.removesuffix("/v1") + "/v1/stream"
    return parts._replace(scheme=parts.scheme.replace("http", "ws"), path=path).geturl()
