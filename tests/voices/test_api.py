import gc
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread
from urllib.parse import quote, unquote

import pytest

from tests.doubles import FakeBackend, levels, words
from tests.recordings import data_uri, encoded, speech_like, wav
from tests.serving import eventually, serving, wire
from voxwire.backends.base import Kind
from voxwire.backends.catalog import load_backend
from voxwire.backends.voxcpm2.voice import Clip
from voxwire.cli import main
from voxwire.config import Config
from voxwire.engine.warm_up import warm_up
from voxwire.tools.bench.call import calling


@pytest.fixture
def backend():
    return FakeBackend(clones=True)


async def add(http, url, name="mine", content=None, **fields):
    files = {"audio_sample": ("whatever.txt", wav() if content is None else content, "text/plain")}
    return await http.post(f"{url}/v1/audio/voices", data={"name": name, "consent": "agreed", **fields}, files=files)


async def speak(http, url, **fields):
    return await http.post(f"{url}/v1/audio/speech", json={"input": "Sure, I can help.", "seed": 1} | fields)


@pytest.mark.usefixtures("warmed_once")
@pytest.mark.parametrize("transcript", [{}, {"ref_text": "Welcome back."}], ids=["reference", "continuation"])
async def test_a_stored_voice_is_its_clip_before_and_after_a_restart(
    http, tiny_checkpoint, tmp_path, monkeypatch, transcript
):
    model = load_backend(Config(checkpoint=str(tiny_checkpoint), device="cpu", voxcpm2={"inference_timesteps": 2}))
    clip, pieces, encode_piece = encoded("mp3", "libmp3lame", 44100), [], Clip.encode_piece
    monkeypatch.setattr(Clip, "encode_piece", lambda *inputs: pieces.append(1) or encode_piece(*inputs))
    async with serving(model, data_dir=str(tmp_path)) as url:
        await add(http, url, content=clip, **transcript)
        expected = (await speak(http, url, ref_audio=data_uri(clip), **transcript)).content
        assert (await speak(http, url, voice="mine")).content == expected != (await speak(http, url)).content
        pieces.clear()
        for again in (
            {"voice": "MINE"},
            {"references": [{"audio_path": data_uri(clip), "text": transcript.get("ref_text")}]},
        ):
            assert len((await speak(http, url, **again)).content) == len(expected)
        assert not pieces
    async with serving(model, data_dir=str(tmp_path)) as url:
        assert (await speak(http, url, voice="mine")).content == expected


def test_a_new_voices_steps_are_priced_before_the_first_one_comes(tiny_checkpoint):
    costs = warm_up(load_backend(Config(checkpoint=str(tiny_checkpoint), device="cpu")), time.monotonic)
    assert costs.cost_s(Kind("voice"), 6) > 0


async def test_a_voice_works_on_every_transport_and_by_alias(http, backend, tmp_path):
    async with serving(backend, data_dir=str(tmp_path), voices={"aliases": {"alloy": "Голос"}}) as url:
        await add(http, url, "Голос")
        backend.options.clear()
        assert unquote((await speak(http, url, voice="Alloy")).headers["X-Voice"]) == "Голос"
        async with wire(url) as client, calling(url) as call:
            await client.send("speak", text="1", voice="голос")
            await client.until("done", reason="complete")
            assert (await call.measure("1", voice="alloy")).error is None
        assert (await add(http, url, "ALLOY")).status_code == 400
    assert [voice for voice, _ in backend.options] == ["Голос"] * 3


async def test_a_described_voice_becomes_instructions(http, url, backend):
    await http.post(f"{url}/v1/audio/voices", json={"name": "calm", "type": "prompt", "prompt": "a calm voice"})
    await speak(http, url, voice="calm", instructions="slowly")
    assert backend.options[-1][1].instructions == "a calm voice, slowly"


@pytest.mark.parametrize("change", ["replace", "delete"])
async def test_a_change_drops_what_was_derived_and_harms_no_utterance_in_flight(http, url, backend, change):
    await add(http, url)
    async with wire(url) as client:
        await client.send("speak", id="a", text="1! ", more=True, voice="mine")
        await client.until("audio")
        old = backend.prepared[-1]
        if change == "replace":
            await add(http, url, content=wav(speech_like(2)))
        else:
            await http.delete(f"{url}/v1/audio/voices/mine")
        await client.send("append", id="a", text="2")
        await client.send("end", id="a")
        await client.until("done", reason="complete")
        assert (levels(client.audio("a")), backend.prepared[-1]) == ([1, 2], old)
        await client.send("speak", text=words(1), voice="mine")
        done = await client.until("done")
        await eventually(lambda: gc.collect() >= 0 and old() is None)
    if change == "replace":
        assert backend.prepared[-1]().reference.samples.size == 2 * 48000
    else:
        assert done["error"]["code"] == "unknown_voice"


async def test_a_model_that_cannot_clone_keeps_the_upload_and_says_so(http, tmp_path):
    async with serving(FakeBackend(), data_dir=str(tmp_path)) as url:
        added = (await add(http, url)).json()
        assert (added["success"], added["voice"]["usable"]) == (True, False)
        assert "kept, but fake cannot clone" in added["warnings"][0]
        for fields in ({"voice": "mine"}, {"ref_audio": data_uri(wav())}):
            assert (await speak(http, url, **fields)).json()["error"]["code"] == "unsupported"
    async with serving(FakeBackend(clones=True), data_dir=str(tmp_path)) as url:
        assert (await speak(http, url, voice="mine")).headers["X-Voice"] == "mine"


def test_the_command_names_an_answer_that_is_not_voxwires(capsys):
    with HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as proxy:  # It refuses everything, in HTML.
        Thread(target=proxy.handle_request, daemon=True).start()
        assert main(["voices", "list", "--url", f"127.0.0.1:{proxy.server_port}"]) != 0
    assert "answered 501 Unsupported method ('GET'), but not as voxwire does" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["声音", "نام‌ها", "a b?#%.wav", "CON", "..a", "山田\u3000太郎", "a\u00a0b"])
async def test_a_name_in_any_script_never_becomes_a_path(http, url, tmp_path, name):
    await add(http, url, name, ref_text="Hi", speaker_description="low")
    (listed,) = (await http.get(f"{url}/24k/v1/audio/voices")).json()["uploaded_voices"]
    assert listed.pop("created_at") > 0
    assert listed == {
        "name": name,
        "consent": "agreed",
        "file_size": len(wav()),
        "mime_type": "text/plain",
        "usable": True,
        "ref_text": "Hi",
        "speaker_description": "low",
    }
    assert not any(name in file.name for file in tmp_path.rglob("*"))
    assert [(await http.delete(f"{url}/v1/audio/voices/{quote(name)}")).status_code for _ in range(2)] == [200, 404]


@pytest.mark.parametrize(
    ("fields", "status", "cause"),
    [
        ({"name": "../up"}, 400, "cannot have a slash"),
        ({"name": ".."}, 400, "cannot be only dots"),
        ({"name": "a\u200bb"}, 400, "U+200B (zero width space)"),
        ({"name": "a" * 65}, 400, "1 to 64 characters, not 65"),
        ({"name": "<b>x"}, 400, "angle bracket"),
        ({"name": "a\nb"}, 400, "control character U+000A"),
        ({"name": "Default"}, 400, "built-in"),
        ({"name": ""}, 400, "name is required"),
        ({"consent": " "}, 400, "consent is required"),
        ({"content": b""}, 400, "audio_sample is required"),
        ({"content": b"nonsense"}, 400, "corrupt"),
        ({"content": bytes(11_000_000)}, 413, "1 to 30 s, in at most 10 MiB"),
        ({"type": "prompt"}, 400, "no audio_sample"),
    ],
    ids=lambda value: str(value)[:24],
)
async def test_a_bad_upload_is_refused_without_markup(http, url, fields, status, cause):
    response = await add(http, url, **fields)
    assert (response.status_code, cause in response.json()["message"], "<" in response.json()["message"]) == (
        status,
        True,
        False,
    )
    assert (await http.get(f"{url}/v1/audio/voices")).json()["uploaded_voices"] == []
