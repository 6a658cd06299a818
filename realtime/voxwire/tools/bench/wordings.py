"""Words requests for PCM as the clients of ElevenLabs, Cartesia and Wyoming do, and reads the answers."""

import base64
import json
from typing import Any, NamedTuple
from urllib.parse import quote

from voxwire.base.bounded_json import JsonObject
from voxwire.client import SpeechError
from voxwire.dialects.wyoming.framing import encode_event

RATE = 48000  # the native protocol's default


class DialectReply(NamedTuple):
    """What one message from the server says about a request."""

    id: str | None = None
    pcm: bytes = b""
    is_last: bool = False
    error: SpeechError | None = None


class ElevenLabsWording:
    """`multi-stream-input`, and `stream` over HTTP."""

    key_header, voices_path = "xi-api-key", "/elevenlabs/v1/voices"

    def __init__(self, voice: str) -> None:
        speech, query = f"/elevenlabs/v1/text-to-speech/{quote(voice, safe='')}", f"?output_format=pcm_{RATE}"
        self.socket_path, self.http_path = f"{speech}/multi-stream-input{query}", f"{speech}/stream{query}"

    def body(self, text: str) -> JsonObject:
        return {"text": text}

    def say(self, id_: str, text: str, is_last: bool) -> list[str]:
        said = json.dumps({"context_id": id_, "text": text, "flush": is_last})
        return [said, self._close(id_)] if is_last else [said]

    def cancel(self, id_: str) -> list[str]:
        return [self._close(id_)]

    def read(self, message: dict[str, Any]) -> DialectReply:
        error = SpeechError(message["error"], message["message"]) if "error" in message else None
        pcm = base64.b64decode(message.get("audio") or "")
        return DialectReply(message.get("contextId"), pcm, bool(message.get("isFinal")), error)

    def _close(self, id_: str) -> str:
        return json.dumps({"context_id": id_, "close_context": True})


class CartesiaWording:
    """`/tts/websocket`, and `/tts/bytes` over HTTP."""

    key_header, voices_path = "X-API-Key", "/cartesia/voices"
    socket_path, http_path = "/cartesia/tts/websocket", "/cartesia/tts/bytes"

    def __init__(self, voice: str) -> None:
        self._voice = voice

    def body(self, text: str) -> JsonObject:
        audio = {"container": "raw", "encoding": "pcm_s16le", "sample_rate": RATE}
        return {"transcript": text, "voice": {"mode": "id", "id": self._voice}, "output_format": audio}

    def say(self, id_: str, text: str, is_last: bool) -> list[str]:
        return [json.dumps(self.body(text) | {"context_id": id_, "continue": not is_last})]

    def cancel(self, id_: str) -> list[str]:
        return [json.dumps({"context_id": id_, "cancel": True})]

    def read(self, message: dict[str, Any]) -> DialectReply:
        error = SpeechError(message["error_code"], message["message"]) if message["type"] == "error" else None
        return DialectReply(message["context_id"], base64.b64decode(message.get("data", "")), message["done"], error)


HostedWording = ElevenLabsWording | CartesiaWording
HOSTED: dict[str, type[HostedWording]] = {"elevenlabs": ElevenLabsWording, "cartesia": CartesiaWording}
HOSTED_OVER_HTTP = {f"{name} over http": wording for name, wording in HOSTED.items()}
SERVED_DIALECTS = *HOSTED, "wyoming"


def wyoming_request(text: str, voice: str) -> bytes:
    """Return the events in which Home Assistant streams a text."""
    start: JsonObject = {} if voice == "default" else {"voice": {"name": voice}}
    events = {"synthesize-start": start, "synthesize-chunk": {"text": text}, "synthesize": start | {"text": text}}
    return b"".join(encode_event(type_, data) for type_, data in events.items()) + encode_event("synthesize-stop")


def wyoming_reply(type_: str, data: dict[str, Any], payload: bytes) -> DialectReply:
    error = SpeechError(data.get("code") or "error", data["text"]) if type_ == "error" else None
    return DialectReply(None, payload, type_ == "synthesize-stopped", error)
