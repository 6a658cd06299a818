"""A microphone on each transport, with the real detector. Piper plays the user."""

import asyncio
import logging
import subprocess
import sys

import numpy as np
import pytest
from aiortc.rtp import RtpPacket
from pytest import approx

from tests.doubles import words
from tests.recordings import pitch_hz, speech_like
from tests.serving import eventually, serving
from tests.session.rig import NoThrottle
from voxwire.audio.codecs import PacketEncoder
from voxwire.audio.pcm import first_sound_s, from_s16le, to_s16le
from voxwire.audio.resampler import resample
from voxwire.audio.wav import wav_bytes
from voxwire.base.throttle import Allowance, Throttle
from voxwire.client import SpeechError, connect
from voxwire.recognition.voice_activity import VoiceDetector
from voxwire.tools.bench.call import calling, decoded
from voxwire.tools.measure.false_alarms import report
from voxwire.tools.measure.sounds import phrases
from voxwire.tools.measure.talker import TRANSPORTS, talking
from voxwire.transports.webrtc.receiver import MicrophoneReceiver


@pytest.fixture(scope="module")
def voice(piper_url):
    """Two seconds of speech at 48 kHz, from its first sound."""

    async def say():
        async with connect(piper_url) as client:
            return await (await client.speak("Wait a moment, I would rather hear about the weather.", seed=1)).read()

    pcm = asyncio.run(say())
    return from_s16le(pcm)[round(first_sound_s(pcm, 48000) * 48000) :][:96000]


@pytest.mark.parametrize("transport", TRANSPORTS)
async def test_a_short_sound_is_resumed_and_a_sentence_interrupts(url, voice, transport):
    async with talking(url, transport) as talker:
        await talker.send("listen", silence_ms=200)
        await talker.send("speak", id="a", text=words(30))
        await talker.until("start")
        began_ms = talker.make(voice[:12000])
        assert (await talker.until("speech_started"))[1]["at_ms"] == approx(began_ms, abs=100)
        paused = (await talker.until("paused"))[1]
        assert (await talker.until("speech_stopped"))[1]["at_ms"] == approx(began_ms + 300, abs=150)
        assert (await talker.until("resumed", "cancelled"))[1]["audio_ms"] == paused["played_ms"] // 160 * 160
        talker.make(np.concatenate([np.zeros(19200, np.float32), voice]))
        paused = (await talker.until("paused"))[1]
        cancelled = (await talker.until("resumed", "cancelled"))[1]
        assert (cancelled["cause"], cancelled["played_ms"]) == ("speech", paused["played_ms"])
        assert cancelled["heard_text"].split() == words(30).split()[: paused["played_ms"] // 160]
        if talker.call:
            assert all(np.abs(samples).max() < 0.01 for _, samples in list(decoded(talker.call.arrivals))[-5:])


async def test_a_calls_control_socket_gets_the_microphone(url):
    async with talking(url, "webrtc") as talker, connect(talker.call.location) as control:
        from_ms = (await control.listen(forward=True))["at_ms"]
        tone = speech_like(0.25, pitch_hz=440)
        began_ms, pcm = talker.make(np.concatenate([np.zeros(4800, np.float32), tone])) + 100, b""
        async for heard in control.events():
            pcm += heard if isinstance(heard, bytes) else b""
            if from_ms + len(pcm) / 32 > began_ms + 300:
                break
    assert pitch_hz(from_s16le(pcm), 16000) == approx(440, abs=5)
    assert from_ms + 1000 * first_sound_s(pcm, 16000) == approx(began_ms, abs=45)  # A first packet may be lost.


async def test_a_call_that_sends_no_audio_cannot_listen(url):
    async with calling(url) as call, connect(call.location) as control:
        with pytest.raises(SpeechError, match="make it sendrecv"):
            await control.listen()


async def test_the_python_client_is_interrupted_and_nothing_is_logged_of_it(url, voice, caplog):
    caplog.set_level(logging.DEBUG, "voxwire")
    async with connect(url) as client:
        with pytest.raises(SpeechError, match="sample_rate is required"):
            await client.listen()
        assert (await client.listen(sample_rate=8000))["barge_in"] == "pause"
        utterance, events, pcm = await client.speak(words(60)), client.events(), to_s16le(resample(voice, 48000, 8000))
        await eventually(lambda: len(utterance._packets) > 3)
        await client.send_audio(pcm[:4001])
        assert [(await anext(events))["type"] for _ in range(3)] == ["listening", "speech_started", "paused"]
        await utterance.played(330)
        await client.send_audio(pcm[4001:])
        cancelled = await anext(events)
        assert (cancelled["id"], cancelled["played_ms"], cancelled["heard_text"]) == (utterance.id, 330, "Go on")
        assert await utterance.read() == b""
        assert (await client.cancel())["id"] is None
    assert {event["type"] async for event in events} <= {"speech_stopped"}
    assert all(len(record.getMessage()) < 1000 for record in caplog.records)


async def test_microphones_count_against_the_servers_time(backend, tmp_path):
    async with serving(backend, data_dir=str(tmp_path), engine={"max_load": 0.01}) as url, connect(url) as second:
        async with connect(url) as first:
            await first.listen(sample_rate=16000)
            with pytest.raises(SpeechError, match="1 microphones take all the CPU"):
                await second.listen(sample_rate=16000)

        async def is_admitted():
            return not isinstance(
                (await asyncio.gather(second.listen(sample_rate=16000), return_exceptions=True))[0], SpeechError
            )

        await eventually(is_admitted)


def test_a_batch_is_judged_as_its_streams_are_alone(voice):
    streams = np.stack([resample(voice, 48000, 16000), np.random.default_rng(0).normal(0, 0.05, 32000)]).astype("f")

    def chances(audio):
        memories, judged = np.zeros((2, len(audio), 128), np.float32), []
        for start in range(0, 16000, 512):
            verdicts, memories = detector.judge(np.ascontiguousarray(audio[:, start : start + 576]), memories)
            judged.append(verdicts)
        return np.array(judged).T

    detector = VoiceDetector()
    speech, noise = together = chances(streams)
    np.testing.assert_allclose(together, [chances(stream[None])[0] for stream in streams], atol=1e-4)
    assert np.median(speech) > 0.9 > 0.3 > noise.max()


def test_the_measure_of_false_alarms_tells_speech_from_noise(voice, tmp_path):
    noise = np.random.default_rng(0).normal(0, 0.05, 48000)
    for name, samples in {"speech": np.pad(voice, (48000, 0)), "noise": noise}.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "a.wav").write_bytes(wav_bytes(to_s16le(samples), 48000))
    assert phrases(tmp_path / "speech", 5)[0].size == approx(voice.size, abs=4800)
    of_noise, of_speech, phrase = report(tmp_path / "speech", [tmp_path / "noise", tmp_path / "speech"])
    assert (of_noise.endswith(" 0 cancels"), of_speech.endswith(" 0 cancels")) == (True, False)
    assert phrase.startswith("speech: 2 of 2 phrases cancel")


def test_the_detector_does_not_import_torch():
    code = "import sys; sys.modules['torch'] = None; from voxwire.recognition.voice_activity import *; VoiceDetector()"
    subprocess.run([sys.executable, "-c", code], check=True)


def received(order, payloads=None, allowance=None):
    """What is heard of a tone's packets, whose numbers and times wrap around, when they arrive in that order."""
    encoder, tone = PacketEncoder("opus", 48000), np.sin(np.arange(960) * np.pi / 48).astype(np.float32) / 2
    payloads, heard = dict(enumerate(encoder.encode(to_s16le(tone)) for _ in range(8))) | (payloads or {}), []
    receiver = MicrophoneReceiver(heard.append, allowance or Allowance(NoThrottle(lambda: False)))
    for number in order:
        place = {"sequence_number": (65533 + number) % 2**16, "timestamp": (960 * (number - 2)) % 2**32}
        receiver.add(RtpPacket(payload=payloads.get(number, payloads[7]), **place))
        receiver.decode_waiting()
    return from_s16le(b"".join(heard)).reshape(-1, 960)


def test_packets_are_put_in_order_and_each_is_heard_as_soon_as_it_can_be():
    assert len(received([0])) == 1
    np.testing.assert_array_equal(received([0, 2, 3, 1, 1, 4, 0, 6, 5, 7]), received(range(8)))


@pytest.mark.parametrize(
    ("order", "payloads"), [([0, 1, 2, 4, 5, 6, 3, 7], {}), (range(8), {3: b""}), (range(8), {3: b"\xff" * 3})]
)
def test_a_lost_or_broken_packet_becomes_silence_of_its_length(order, payloads):
    assert [bool(frame.any()) for frame in received(order, payloads)] == [number != 3 for number in range(8)]


def test_a_jump_in_the_senders_numbers_costs_little_and_is_followed():
    assert len(received([0, 20000, 20001, 20002])) == 1 + 50 + 3
    assert len(received([0, -20000, -19999])) == 3


def test_a_backlog_of_packets_is_bounded_and_decoded_a_little_at_a_time():
    heard, payload = [], PacketEncoder("opus", 48000).encode(bytes(1920))
    receiver = MicrophoneReceiver(heard.append, Allowance(NoThrottle(lambda: False)))
    for number in range(1000):
        receiver.add(RtpPacket(payload=payload, sequence_number=number, timestamp=960 * number))
    receiver.decode_waiting()
    assert len(heard) == 16
    for _ in range(100):
        receiver.decode_waiting()
    assert len(heard) == 250


def test_a_flood_of_packets_is_not_decoded():
    allowance = Allowance(Throttle(lambda: True))
    assert len(received(range(20000), allowance=allowance)) < 15000
