import asyncio
import contextlib
import socket

import numpy as np
import pytest
from pytest import approx

from tests import ROOT
from tests.backends.mock_servers import PITCH_HZ, WORD_S, NanoVllm, VllmOmni, mock_server, seconds_in, wav_header
from tests.doubles import FakeBackend, levels
from tests.production.callers import upload
from tests.recordings import data_uri, pitch_hz, speech_like, wav
from tests.serving import eventually, health, is_idle, serving, wire
from voxwire.audio.pcm import from_s16le
from voxwire.backends.catalog import load_backend
from voxwire.backends.upstream.remote import Remote
from voxwire.base.errors import SetupError
from voxwire.client import SpeechError, connect
from voxwire.config import Config, UpstreamConfig
from voxwire.config.loading import load_config
from voxwire.tools.bench.http import measure_http

pytestmark = pytest.mark.computing(is_long=True)

CONFIGS = ROOT / "configs" / "upstream"
QWEN = "Qwen/Qwen3-TTS-12Hz-1.7B-CustomVoice"


@pytest.fixture
def front(tmp_path):
    @contextlib.asynccontextmanager
    async def front(handler=VllmOmni, server=None, **upstream):
        with mock_server(handler, **(server or {})) as mock:
            async with serving(None, upstream={**upstream, "url": mock.url + "/v1"}, data_dir=str(tmp_path)) as url:
                yield url, mock

    return front


async def say(url, text, **options):
    async with connect(url) as client:
        return await (await client.speak(text, **options)).read()


@pytest.mark.parametrize("rate", [16000, 44100, 48000])
async def test_the_rate_is_the_responses_even_if_it_changes(front, rate):
    async with front() as (url, mock):
        mock.rate = rate
        samples = from_s16le(await say(url, "One two three."))
    assert samples.size == approx(3 * WORD_S * 48000, abs=2)
    assert pitch_hz(samples, 48000) == approx(PITCH_HZ, abs=2)


async def test_audio_streams_through_others_are_not_held_up_and_a_cancel_aborts_upstream(front):
    async with front() as (url, mock), wire(url) as socket:
        await socket.send("speak", id="a", text="One HANG")
        await socket.until("audio")
        assert await say(url, "Meanwhile.")
        await socket.send("cancel")
        assert (await socket.until("done"))["reason"] == "cancelled"
        await eventually(lambda: mock.aborted == ["One HANG"])


@pytest.mark.parametrize(("cloning", "sample_rate"), [("optional", 48000), ("required", 8000)])
async def test_an_upstreams_first_80_ms_do_not_wait_for_its_next(front, http, cloning, sample_rate):
    """An upstream that only clones is not tried, so its audio is resampled twice."""
    async with front(cloning=cloning) as (url, mock), wire(url) as socket:
        await upload(http, url)
        await socket.send("speak", text="BLIP HANG", voice="mine", sample_rate=sample_rate)
        assert len(await socket.until("audio")) == 2 * sample_rate * 80 // 1000
        assert not mock.aborted  # It did not take the timeout to let the packet out.


async def test_timing_counts_the_upstreams_time(front):
    async with front() as (url, _), connect(url) as client:
        await (utterance := await client.speak("SLOW")).read()
    assert utterance.done["timing"]["first_packet_ms"] >= 300
    assert utterance.done["timing"]["rtf"] >= 0.99


async def test_failures_become_our_errors_and_do_not_end_the_server(front, http):
    cases = [
        ("STATUS 400", "invalid_request", "answered 400: as asked"),
        ("STATUS 429", "overloaded", "answered 429"),
        ("STATUS 504", "timeout", "answered 504"),
        ("STATUS 308", "internal", "see upstream.url: redirects are not followed"),
        *[("STATUS 500", "internal", "answered 500")] * 3,
        ("EVENTS", "internal", "not WAV"),
        ("One BREAK", "internal", "broke off"),
        ("One HANG", "timeout", "no audio for 0.5 s"),
        ("One DRIP", "timeout", "no audio for 0.5 s"),
    ]
    async with front(timeout_s=0.5) as (url, mock), wire(url) as socket:
        for text, code, cause in cases:
            await socket.send("speak", text=text)
            done = await socket.until("done")
            assert (done["error"]["code"], cause in done["error"]["message"]) == (code, True), done
            assert done["error"].get("retry_after_s") or code != "overloaded"
            assert (done["audio_ms"] > 250) == text.startswith("One")  # What came before is heard.
        refused = await http.post(f"{url}/v1/audio/speech", json={"input": "STATUS 429"})
        assert (refused.status_code, refused.headers["Retry-After"]) == (503, "7")
        mock.key = "changed"
        for _ in range(4):
            with pytest.raises(SpeechError, match=r"answered 401 \(see upstream.api_key\)"):
                await say(url, "Hello.")
        await asyncio.sleep(0.6)  # in which the watchdog would give up on a model of our own
        mock.key = None
        assert await say(url, "Hello.")
        await eventually(lambda: is_idle(url))


async def test_a_runaway_is_cut(front):
    async with front() as (url, mock), connect(url) as client:
        await (utterance := await client.speak("ENDLESS", live=False)).read()
        assert (utterance.done["reason"], utterance.done["audio_ms"]) == ("length_limit", 4750)
        await eventually(lambda: mock.aborted)


async def test_a_second_voxwire_gets_our_voices_and_our_cancels_and_may_go_away(tmp_path, http):
    backend, behind = FakeBackend(clones=True), contextlib.AsyncExitStack()
    async with behind:
        upstream = await behind.enter_async_context(serving(backend, api_key="k", data_dir=str(tmp_path / "behind")))
        async with serving(None, upstream={"url": upstream, "api_key": "k"}, data_dir=str(tmp_path)) as url:
            assert levels(await say(url, "(10) 20. 30", voice="other")) == [50, 20, 30]
            assert (backend.opened[-2], backend.options[-1][0]) == ("10, 20.", "other")
            await upload(http, url, ref_text="Its words.")
            await say(url, "1", voice="mine")
            voice = backend.prepared[-1]()
            assert voice.prompt_text == "Its words. "
            np.testing.assert_allclose(voice.prompt.samples, speech_like(), atol=1e-3)
            async with connect(url) as client:
                await anext(await client.speak("1 DRAG DRAG DRAG DRAG DRAG DRAG"))
            await eventually(lambda: not backend.streams)
            assert sum("DRAG" in texts[0] for _, texts in backend.batches) < 6
            await behind.aclose()
            with pytest.raises(SpeechError, match="overloaded: the upstream server cannot be reached"):
                await say(url, "1")
            assert (await health(url))["message"] == "the upstream server cannot be reached"


async def test_health_follows_the_upstreams_with_nobody_speaking(front, http, monkeypatch):
    async def says(status, message=None):
        response = await http.get(f"{url}/health")
        return (response.status_code, response.json().get("message")) == (status, message)

    monkeypatch.setattr("voxwire.backends.upstream.health._INTERVAL_S", 0.02)
    monkeypatch.setattr("voxwire.backends.upstream.remote.CONNECT_TIMEOUT_S", 0.3)
    async with front() as (url, mock):
        mock.is_engine_dead = True
        await eventually(lambda: says(503, "the upstream server answers 503 at its /health"))
        assert "voxwire_healthy 0.0" in (await http.get(f"{url}/metrics")).text
        monkeypatch.setattr(VllmOmni, "pages", lambda _: {})  # Not every server has a /health.
        await eventually(lambda: says(200))
        monkeypatch.setattr(VllmOmni, "do_GET", lambda _: None)
        await eventually(lambda: says(503, "the upstream server does not answer"))
        mock.shutdown()
        mock.socket.close()
        await eventually(lambda: says(503, "the upstream server cannot be reached"))


@pytest.mark.parametrize(("handler", "dialect"), [(VllmOmni, "openai"), (NanoVllm, "nano-vllm")])
async def test_a_seed_is_sent_only_if_it_was_asked_for_or_chooses_a_speaker(front, handler, dialect):
    async with front(handler, dialect=dialect, instructions="brackets", invents_speakers=True) as (url, mock):
        await say(url, "One. Two.")
        await say(url, "Three.", seed=0)
        # Two trials, the default voice's anchor, the warm-up, and those three sentences.
        assert [asked.get("seed") for asked in mock.requests] == [None, None, 0, None, None, None, 0]
        for _ in range(2):
            await say(url, "Four.", voice="random")
        assert mock.requests[-1]["seed"] != mock.requests[-2]["seed"]


async def test_options_and_the_upstreams_own_voices_are_passed_on(front, http):
    async with front(server={"model": QWEN}, fields={"model": QWEN, "voice": "vivian"}) as (url, mock):
        assert (await http.get(f"{url}/v1/audio/voices")).json()["voices"] == ["default", "ryan", "vivian"]
        await say(url, "Eins. Zwei.", voice="Ryan", language="de-DE", instructions="angry", seed=7, speed=2)
        first, second = mock.requests[-2:]
        expected = {"model": QWEN, "voice": "ryan", "language": "German", "instructions": "angry", "seed": 7}
        assert expected.items() <= first.items()
        assert second["seed"] != 7
        await http.post(f"{url}/v1/audio/speech", json={"input": "(See below) it is said."})
        assert (mock.requests[-1]["input"], mock.requests[-1]["voice"]) == ("See below, it is said.", "vivian")


async def test_nano_vllm_keeps_one_speaker_and_takes_both_recordings(front, http):
    async with front(NanoVllm, dialect="nano-vllm") as (url, mock):
        assert (await health(url))["slots"] == 16
        await say(url, "One. Two.")
        assert mock.requests[-1]["ref_audio_wav_base64"] == mock.requests[-2]["ref_audio_wav_base64"]
        assert mock.requests[-1]["cfg_value"] == 2.0
        clips = {"ref_audio": data_uri(wav()), "prompt_audio": data_uri(wav(speech_like(2))), "prompt_text": "Said."}
        await http.post(f"{url}/v1/audio/speech", json={"input": "Hi.", **clips, "extra_params": {"cfg_value": 3}})
        asked = mock.requests[-1]
        assert [seconds_in(asked[f"{name}_wav_base64"]) for name in ("ref_audio", "prompt")] == [3, 2]
        assert (asked["prompt_text"], asked["cfg_value"]) == ("Said. ", 3)
        await say(url, "Hi.", instructions="deep", voice="random")
        assert mock.requests[-1]["target_text"] == "(deep)Hi."
        assert (await measure_http(http, mock.url, "One two.", dialect="nano-vllm")).audio_s == approx(2 * WORD_S)


def test_each_config_admits_as_many_as_its_server_runs():
    """The figures are the `max_num_seqs` of the sources that the mocks name."""
    slots = {file.stem: load_config(file, {}, {}).engine.slots for file in CONFIGS.glob("*.toml")}
    expected = {"cosyvoice": 8, "fish-speech": 4, "indextts": 4, "nano-vllm-voxcpm": 16, "voxcpm2": 8}
    assert slots == expected | {"qwen3-tts": 64, "qwen3-tts-base": 64}
    assert "NANOVLLM_MODEL_PATH=" in (CONFIGS / "nano-vllm-voxcpm.toml").read_text()


@pytest.mark.parametrize("file", sorted(CONFIGS.glob("*.toml")), ids=lambda file: file.stem)
async def test_each_config_suits_its_model(front, http, file):
    upstream = load_config(file, {}, {}).upstream
    handler = NanoVllm if upstream.dialect == "nano-vllm" else VllmOmni
    async with front(handler, {"model": upstream.fields.get("model")}, **upstream.model_dump()) as (url, mock):
        if upstream.cloning == "required":
            with pytest.raises(SpeechError, match="only clones"):
                await say(url, "Hello.")
        else:
            assert await say(url, "Hello.")
            assert (await measure_http(http, mock.url, "Hi.", dialect=upstream.dialect)).error is None
        is_usable = (await upload(http, url, ref_text="Its words.")).json()["voice"]["usable"]
        assert is_usable == (upstream.cloning != "none")
        assert not is_usable or await say(url, "Hello.", voice="mine")


async def test_an_upstream_slower_than_real_time_is_said_to_be(front, monkeypatch):
    monkeypatch.setattr("voxwire.backends.relay.trial.TRIAL_TEXT", "SLOW")
    async with front() as (url, _):
        assert (await health(url))["realtime"] is False


def test_one_that_cannot_be_used_is_an_error_at_start():
    def load(url, **settings):
        load_backend(Config.model_validate({"model": "upstream", "upstream": {"url": url, **settings}}))

    with pytest.raises(SetupError, match="needs --upstream-url"):
        load(None)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        with pytest.raises(SetupError, match="cannot reach the upstream server"):
            load(f"http://127.0.0.1:{ours.getsockname()[1]}/v1")
    with mock_server(VllmOmni, model="CosyVoice") as mock:
        with pytest.raises(SetupError, match=r'needs ref_audio. If it only clones, set upstream.cloning = "required"'):
            load(mock.url)
        with pytest.raises(SetupError, match="404: The model `other` does not exist"):
            load(mock.url, fields={"model": "other"})


@pytest.mark.parametrize("url", ["127.0.0.1:8000", "ftp://host/v1", "http://host:x/v1", "http://me:hunter2@host/v1"])
def test_a_bad_url_is_refused_and_not_repeated(url):
    with pytest.raises(SetupError, match=r"upstream.url") as refusal:
        load_config(None, {"VOXWIRE_UPSTREAM_URL": url}, {})
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("ending", ["", "HANG", "ENDLESS"])
async def test_a_cancel_at_any_moment_is_obeyed_and_leaves_no_connection(ending):
    """One that is left open holds a server that takes a request at a time."""
    connections = set()

    async def answer(reader, writer):
        connections.add(writer)
        with contextlib.suppress(ConnectionError, asyncio.IncompleteReadError), contextlib.closing(writer):
            await reader.readuntil(b"}")
            audio = wav_header(48000, 0x7FFFFFFF) + bytes(9600)
            writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(audio) + bool(ending), audio))
            await reader.read()
        connections.remove(writer)

    async def listen():
        async with contextlib.aclosing(remote.exchange(b"{}")) as chunks:
            async for _ in chunks:
                if ending == "ENDLESS":
                    break

    async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        remote = Remote(UpstreamConfig(url=url, dialect="llama-cpp-omni"))
        for turns in range(60):
            listening = asyncio.create_task(listen())
            for _ in range(turns):
                await asyncio.sleep(0)
            listening.cancel()
            await asyncio.wait([listening], timeout=5)
            assert listening.done(), turns
            await asyncio.sleep(0.005)
            await eventually(lambda: not connections, timeout_s=5)
        assert listening.cancelled() == (ending == "HANG")  # Every moment has been tried.
        await remote.close()
