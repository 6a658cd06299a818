"""Times one utterance over HTTP, from any server that speaks one of the upstream dialects or a hosted API."""

import time
from collections.abc import Callable, Mapping
from typing import Any

import httpx

from voxwire.audio.pcm import duration_s, to_s16le
from voxwire.audio.wav import AudioReader
from voxwire.backends.upstream.dialects import DIALECTS, base_url, refusal_reason
from voxwire.base.bounded_json import JsonObject
from voxwire.tools.bench.measure import FIRST_PACKET_S, Measurement
from voxwire.tools.bench.wordings import RATE, HostedWording


class Packets:
    """A response's audio, held back until there is enough for a first packet."""

    def __init__(self, reader: AudioReader) -> None:
        self.reader, self.held, self._has_begun = reader, b"", False

    def push(self, content: bytes) -> bytes:
        self.held += to_s16le(self.reader.push(content))
        is_enough = self.held and duration_s(len(self.held), self.reader.sample_rate) >= FIRST_PACKET_S
        if not (self._has_begun or is_enough):
            return b""
        packet, self.held, self._has_begun = self.held, b"", True
        return packet


async def measure_http(
    client: httpx.AsyncClient,
    url: str,
    text: str,
    max_audio_s: float | None = None,
    dialect: str = "openai",
    **options: Any,
) -> Measurement:
    address, body = DIALECTS[dialect].url(url), DIALECTS[dialect].body(text, {"voice": "default", **options})
    return await _post(client, address, body, DIALECTS[dialect].reader, Measurement(text), max_audio_s)


async def measure_hosted_http(
    client: httpx.AsyncClient, url: str, wording: HostedWording, text: str, max_audio_s: float | None
) -> Measurement:
    address, body = base_url(url) + wording.http_path, wording.body(text)
    return await _post(client, address, body, lambda _: AudioReader(RATE), Measurement(text), max_audio_s)


async def _post(
    client: httpx.AsyncClient,
    address: str,
    body: JsonObject,
    reader_for: Callable[[Mapping[str, str]], AudioReader],
    measurement: Measurement,
    max_audio_s: float | None,
) -> Measurement:
    try:
        async with client.stream("POST", address, json=body) as response:
            if response.is_success:
                await _listen(response, Packets(reader_for(response.headers)), measurement, max_audio_s)
            else:
                measurement.error = f"HTTP {response.status_code}"
                measurement.detail = refusal_reason(await response.aread())
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        measurement.error, measurement.detail = "connection", f"{address}: {str(error) or type(error).__name__}"
    except ValueError as error:
        measurement.error, measurement.detail = "bad_audio", str(error)
    return measurement


async def _listen(
    response: httpx.Response, packets: Packets, measurement: Measurement, max_audio_s: float | None
) -> None:
    async for content in response.aiter_bytes():
        if pcm := packets.push(content):
            measurement.hear(pcm, packets.reader.sample_rate, time.monotonic())
        if measurement.has(max_audio_s):
            return
    if packets.held:
        measurement.hear(packets.held, packets.reader.sample_rate, time.monotonic())
    if not measurement.audio_s:
        raise ValueError("the response holds no audio")
