"""One utterance from any server with OpenAI's speech route. It asks for WAV, which says its own sample rate."""

import contextlib
import json
import struct
import time
from typing import Any

import httpx

from voxwire.audio.pcm import BYTES_PER_SAMPLE, duration_s
from voxwire.bench.measure import Measurement

_FIRST_PACKET_S = 0.08  # less is not yet a first packet
_MAX_HEADER_BYTES = 1 << 16
_PCM_FORMATS = 1, 0xFFFE


def base_url(url: str) -> str:
    return (url if "://" in url else f"http://{url}").rstrip("/").removesuffix("/audio/speech").removesuffix("/v1")


async def measure_http(
    client: httpx.AsyncClient, url: str, text: str, max_audio_s: float | None = None, **options: Any
) -> Measurement:
    body = {"voice": "default", **options, "input": text, "response_format": "wav", "stream": True}
    measurement = Measurement(text)
    try:
        async with client.stream("POST", f"{base_url(url)}/v1/audio/speech", json=body) as response:
            if response.is_success:
                await _listen(response, measurement, max_audio_s)
            else:
                measurement.error, measurement.detail = (
                    f"HTTP {response.status_code}",
                    refusal_reason(await response.aread()),
                )
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        measurement.error, measurement.detail = "connection", f"{url}: {str(error) or type(error).__name__}"
    except ValueError as error:
        measurement.error, measurement.detail = "bad_audio", str(error)
    return measurement


async def _listen(response: httpx.Response, measurement: Measurement, max_audio_s: float | None) -> None:
    unheard, sample_rate = b"", 0
    async for chunk in response.aiter_bytes():
        unheard += chunk
        if not sample_rate:
            sample_rate, unheard = after_header(unheard)
        if not sample_rate or not (measurement.audio_s or duration_s(len(unheard), sample_rate) >= _FIRST_PACKET_S):
            continue
        whole = len(unheard) - len(unheard) % BYTES_PER_SAMPLE
        measurement.hear(unheard[:whole], sample_rate, time.monotonic())
        unheard = unheard[whole:]
        if measurement.has(max_audio_s):
            return
    if sample_rate and len(unheard) >= BYTES_PER_SAMPLE:
        measurement.hear(unheard[: len(unheard) - len(unheard) % BYTES_PER_SAMPLE], sample_rate, time.monotonic())
    if not measurement.audio_s:
        raise ValueError("the response holds no audio")


def after_header(content: bytes) -> tuple[int, bytes]:
    """The sample rate and the samples, or zero and all of `content` while the header is incomplete."""
    if not b"RIFF".startswith(content[:4]) or (len(content) > _MAX_HEADER_BYTES and b"data" not in content):
        raise ValueError(f"the response is not WAV: it begins {content[:40]!r}")
    position, sample_rate = 12, 0
    while position + 8 <= len(content):
        name, size = struct.unpack_from("<4sI", content, position)
        position += 8
        if name == b"data" and sample_rate:
            return sample_rate, content[position:]
        if name == b"fmt " and position + 16 <= len(content):
            kind, channels, sample_rate, bits = struct.unpack_from("<HHI6xH", content, position)
            if kind not in _PCM_FORMATS or (channels, bits) != (1, 16):
                raise ValueError(f"the response has {channels} channels of {bits} bits, not mono 16-bit PCM")
        position += size + size % 2
    return 0, content


def refusal_reason(content: bytes) -> str:
    with contextlib.suppress(ValueError, LookupError, TypeError):
        return str(json.loads(content)["error"]["message"])[:300]
    return content[:300].decode(errors="replace")
