"""examples/twilio, between a mock of Twilio and a real server with the real voice detector."""

import asyncio
import logging

import av
import numpy as np
import pytest
import websockets

from tests.examples.loading import example, running
from tests.examples.mock_twilio import BYTES_PER_MS, SILENCE, twilio_call
from tests.serving import eventually, is_idle
from voxwire.client import connect

pytestmark = pytest.mark.xdist_group("clients")

phone, media_stream = example("twilio", "phone"), example("twilio", "media_stream")

URL, TOKEN = "wss://phone.example.com/calls", "twilio-token"
# From the RequestValidator of Twilio's own package, for that URL without and with a last slash.
SIGNATURE, SIGNATURE_WITH_SLASH = "LUo8yWOVJjXrwjE/6TxG8J6tHpg=", "QS2nD0O89WHiMdYgPjmyo6cnAuU="
WORD_MS = 160
PAUSE = SILENCE * 700 * BYTES_PER_MS


@pytest.fixture
async def phone_url(url, caplog):
    caplog.set_level(logging.INFO, "phone")
    async with running(phone.create_app(URL, TOKEN, url)) as phone_url:
        yield f"{phone_url}/calls"
    assert not [record for record in caplog.get_records("call") if record.exc_info]


async def spoken(url, text):
    async with connect(url) as client:
        return await (await client.speak(text, format="mulaw", seed=1)).read()


async def test_a_short_sound_repeats_a_word_and_a_sentence_interrupts(url, phone_url, piper_url, monkeypatch, caplog):
    turns, words = [], [str(10 + number % 80) for number in range(150)]

    async def answer(pcm, history):
        turns.append((pcm, list(history)))
        yield "70 80 90"

    monkeypatch.setattr(phone, "GREETING", " ".join(words))
    monkeypatch.setattr(phone, "answer", answer)
    voice = await spoken(piper_url, "Wait a moment, I have a question.")
    greeting, reply = await spoken(url, " ".join(words[:20])), await spoken(url, "70 80 90")
    async with twilio_call(phone_url, SIGNATURE) as twilio:
        await eventually(lambda: twilio.buffered_ms > 2000)
        await twilio.play(3.8 * WORD_MS)
        assert greeting.startswith(twilio.heard)
        await twilio.send("dtmf", track="inbound_track", digit="1")

        await twilio.say(voice[: 300 * BYTES_PER_MS])
        await eventually(lambda: twilio.clears)
        await twilio.say(PAUSE)
        await eventually(lambda: twilio.buffered_ms > 2000)
        twilio.heard.clear()
        await twilio.play(2.8 * WORD_MS)
        assert twilio.heard == greeting[3 * WORD_MS * BYTES_PER_MS :][: len(twilio.heard)]
        assert not turns

        await twilio.say(voice + PAUSE)
        await eventually(lambda: turns and twilio.buffered_ms >= 3 * WORD_MS)
        twilio.heard.clear()
        await twilio.play(10_000)
        assert twilio.heard == reply
        await twilio.hang_up()
    ((pcm, history),) = turns
    assert history == [{"role": "assistant", "content": " ".join(words[:5])}]
    assert media_stream.from_mulaw(voice[: 1200 * BYTES_PER_MS]) in pcm
    assert "heard: '70 80 90'" in caplog.text


async def test_a_dropped_or_malformed_stream_frees_its_session(url, phone_url, caplog):
    async with twilio_call(phone_url, SIGNATURE_WITH_SLASH) as twilio:
        await eventually(lambda: twilio.buffered_ms)
    for frame in (b"\xff", "{", '{"event": "media", "media": {"track": "inbound", "payload": "?"}}'):
        async with twilio_call(phone_url, SIGNATURE) as twilio:
            await twilio.socket.send(frame)
            await twilio.socket.wait_closed()
        assert twilio.socket.close_code == 1011
    assert caplog.text.count("is not JSON text with base64 audio") == 3
    await eventually(lambda: is_idle(url))


async def test_a_failure_of_voxwire_ends_the_stream_with_its_cause(phone_url, monkeypatch, caplog):
    monkeypatch.setattr(phone, "GREETING", "CRASH")
    async with twilio_call(phone_url, SIGNATURE) as twilio:
        await asyncio.wait_for(twilio.socket.wait_closed(), 30)
    assert twilio.socket.close_code == 1011
    assert "failed: internal" in caplog.text
    caplog.clear()  # The server logged the crash.


async def test_a_stream_that_twilio_did_not_sign_is_refused(phone_url):
    for signature in ("", SIGNATURE.lower()):
        with pytest.raises(websockets.InvalidStatus, match="403"):
            async with twilio_call(phone_url, signature):
                pass


def test_mulaw_is_decoded_as_ffmpeg_decodes_it():
    every_byte, decoder = bytes(range(256)), av.CodecContext.create("pcm_mulaw", "r")
    decoder.sample_rate, decoder.layout = 8000, "mono"
    (frame,) = decoder.decode(av.Packet(every_byte))
    np.testing.assert_array_equal(np.frombuffer(media_stream.from_mulaw(every_byte), "<i2"), frame.to_ndarray()[0])
