"""What every backend owes, checked through a real server."""

import asyncio
import contextlib

import numpy as np
import pytest

from tests.backends.mock_servers import NanoVllm, VllmOmni, llama_settings, mock_server
from tests.production.callers import upload
from tests.recordings import samples_in
from tests.serving import eventually, health, is_idle, serving, wire
from voxwire.audio.pcm import AUDIBLE_LEVEL, agreement_db, from_s16le
from voxwire.base.threads import LoopThread
from voxwire.client import SpeechError, connect
from voxwire.tools.bench.call import calling

pytestmark = pytest.mark.computing(is_long=True)

TEXT = "Go on."
MODELS = "piper", "voxcpm2", "omnivoice", "second voxwire", "vllm-omni", "nano-vllm", "llama-cpp-omni"


@pytest.fixture(scope="module", params=MODELS)
def served(request, tmp_path_factory):
    folder, fixture, thread = tmp_path_factory.mktemp("served"), request.getfixturevalue, LoopThread("server")
    with contextlib.ExitStack() as stack:
        stack.callback(thread.stop)
        settings = {
            "piper": lambda: {"model": "piper"},
            "voxcpm2": lambda: {"checkpoint": str(fixture("tiny_checkpoint")), "voxcpm2": {"inference_timesteps": 2}},
            "omnivoice": lambda: fixture("tiny_omnivoice"),
            "second voxwire": lambda: {"upstream": {"url": fixture("piper_url") + "/24k/v1", "cloning": "none"}},
            "vllm-omni": lambda: {"upstream": {"url": stack.enter_context(mock_server(VllmOmni)).url + "/v1"}},
            "nano-vllm": lambda: {
                "upstream": {"url": stack.enter_context(mock_server(NanoVllm)).url, "dialect": "nano-vllm"}
            },
            "llama-cpp-omni": lambda: llama_settings(folder),
        }[request.param]()
        engine = {"slots": 4, "queue_timeout_s": 60.0, "threads": 1}
        server = serving(None, data_dir=str(folder), engine=engine, **settings)
        yield thread.submit(server.__aenter__()).result()
        thread.submit(server.__aexit__(None, None, None)).result()


async def said(url, text=TEXT, **options):
    async with connect(url) as client:
        return from_s16le(await (await client.speak(text, seed=1, **options)).read())


def is_same_speech(one, other):
    """How an upstream's audio happens to arrive decides whether up to 4 ms of silence go before it."""
    size = min(one.size, other.size)
    lead_in = np.concatenate([one[:-size], other[:-size]])
    return lead_in.size <= 4 * 48 and not lead_in.any() and agreement_db(one[-size:], other[-size:]) > 40


async def test_it_says_the_same_over_the_websocket_and_http(served, http):
    async with wire(served) as socket:
        await socket.send("speak", id="a", text=TEXT, seed=1, marks=True)
        done = await socket.until("done")
    samples = from_s16le(socket.audio("a"))
    assert done["reason"] in ("complete", "length_limit")  # Random weights run on.
    assert done["audio_ms"] == round(samples.size / 48) > 200
    assert np.abs(samples).max() > AUDIBLE_LEVEL
    assert len(socket.packets("a")[0]) >= 2 * 48 * 80
    assert min(done["timing"]["first_packet_ms"], done["timing"]["rtf"]) > 0
    assert [word["text"] for marks in socket.events("marks") for word in marks["words"]] == TEXT.split()
    over_http, rate = samples_in(
        (await http.post(f"{served}/v1/audio/speech", json={"input": TEXT, "seed": 1})).content
    )
    assert rate == 48000
    assert is_same_speech(samples, over_http)


async def test_it_speaks_over_webrtc(served):
    async with calling(served) as call:
        heard = await call.measure(TEXT, max_audio_s=0.4, seed=1)
    assert heard.error is None
    assert heard.first_sound_s is not None


async def test_more_callers_than_slots_each_hear_what_they_would_alone(served):
    alone = await said(served, live=False)
    for together in await asyncio.gather(*(said(served, live=False) for _ in range(5))):
        assert is_same_speech(alone, together)


async def test_a_cancel_frees_its_slot_and_the_session_goes_on(served):
    async with wire(served) as socket:
        await socket.send("speak", id="a", text="Go on and on. " * 200)
        await socket.until("audio")
        await socket.send("cancel")
        assert (await socket.until("done"))["reason"] == "cancelled"
        await eventually(lambda: is_idle(served))
        await socket.send("speak", id="b", text=TEXT)
        assert (await socket.until("done"))["audio_ms"] > 200


async def test_it_speaks_in_a_stored_voice_or_says_that_it_cannot(served, http):
    if (await upload(http, served, ref_text="These are the words that it says.")).json()["voice"]["usable"]:
        assert (await said(served, voice="mine")).size > 48 * 200
    else:
        assert (await health(served))["model"] in ("piper", "upstream")
        with pytest.raises(SpeechError, match="cannot clone"):
            await said(served, voice="mine")
