import asyncio
import io
import struct
import wave

import httpx
import pytest
from pytest import approx

from voxwire.tools.bench.http import measure_http

pytestmark = pytest.mark.computing


def wav(sample_rate=24000, sample_bytes=2):
    with wave.open(file := io.BytesIO(), "wb") as writer:
        writer.setparams((1, sample_bytes, sample_rate, 0, "NONE", ""))
        writer.writeframes(bytes(2 * sample_rate // 10) + b"\x00\x40" * (sample_rate // 2))
    return file.getvalue()


async def measured(content, status=200, chunk_bytes=1001, **options):
    async def chunks():
        for start in range(0, len(content), chunk_bytes):
            yield content[start : start + chunk_bytes]
            await asyncio.sleep(0)

    def answer(request):
        assert request.url == "http://tts.test/v1/audio/speech"
        return httpx.Response(status, content=chunks())

    async with httpx.AsyncClient(transport=httpx.MockTransport(answer)) as client:
        return await measure_http(client, "http://tts.test/v1/", "Hello.", **options)


@pytest.mark.parametrize("chunk_bytes", [7, 1001, 10**6])
async def test_audio_is_measured_at_its_own_rate_however_it_is_cut(chunk_bytes):
    content = wav().replace(b"data", b"LIST" + struct.pack("<I", 3) + b"abc\0data", 1)
    measurement = await measured(content, chunk_bytes=chunk_bytes)
    assert (measurement.error, measurement.audio_s) == (None, approx(0.6))
    assert measurement.first_audio_s >= 0.08
    assert measurement.first_sound_s - measurement.first_packet_s == approx(0.1)


async def test_a_cut_stops_reading():
    assert (await measured(wav(), max_audio_s=0.2)).audio_s == approx(0.21, abs=0.011)


@pytest.mark.parametrize(
    ("content", "status", "error", "detail"),
    [
        (b'{"error": {"message": "no such voice"}}', 400, "HTTP 400", "no such voice"),
        (b"Bad Gateway", 502, "HTTP 502", "Bad Gateway"),
        (b"ID3 an mp3", 200, "bad_audio", "not WAV"),
        (wav(sample_bytes=3), 200, "bad_audio", "24 bits"),
        (wav()[:44], 200, "bad_audio", "no audio"),
        (b"", 200, "bad_audio", "no audio"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_bad_answer_is_a_failure_with_its_cause(content, status, error, detail):
    measurement = await measured(content, status)
    assert (measurement.error, measurement.first_packet_s) == (error, None)
    assert detail in measurement.detail
