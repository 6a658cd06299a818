"""On the tiny checkpoint: what each segment is really conditioned on."""

import asyncio
import contextlib
import json
from typing import NamedTuple

import numpy as np
import pytest
import torch
import websockets

from tests import recordings
from tests.backends.driving import audio_of
from tests.serving import eventually, serving
from voxwire.audio.pcm import agreement_db, from_s16le
from voxwire.audio.resampler import resample
from voxwire.audio.wav import read_wav
from voxwire.backends.base import Options, Recording, Voice
from voxwire.backends.voxcpm2.loading import load_voxcpm2
from voxwire.backends.voxcpm2.prompt import build_prompt
from voxwire.base.model_settings import EngineConfig, VoxCPM2Config
from voxwire.client import connect

pytestmark = pytest.mark.computing

THREE = "We start here and go on. Then comes more. That is all."


class Opened(NamedTuple):
    text: str
    instructions: str | None
    reference: object  # the model's own encoding of it
    reuses_prefix: bool


def load(checkpoint):
    backend = load_voxcpm2(str(checkpoint), "cpu", EngineConfig(slots=2), VoxCPM2Config(inference_timesteps=2))
    backend.networks.stop_logits = lambda base: base.new_zeros(len(base), 2)  # Each runs to its length cap.
    return backend


@pytest.fixture
def start(tiny_checkpoint, tmp_path, warmed_once):
    @contextlib.asynccontextmanager
    async def start(**voices):
        backend, opened = load(tiny_checkpoint), []
        backend._tokenize, open_ = lambda text: [200 + len(text)], backend.open

        def spy(segment, voice, options, *rest):
            opened.append(Opened(segment.spoken, options.instructions, voice.reference, voice.kv_prefix is not None))
            return open_(segment, voice, options, *rest)

        backend.open = spy
        async with serving(backend, data_dir=str(tmp_path), voices=voices) as url, connect(url) as client:

            async def say(text, **options):
                opened.clear()
                pcm = await (await client.speak(text, **options)).read()
                return [each for each in opened if each.text in text], from_s16le(pcm)

            say.url, say.opened, say.at_start = url, opened, list(opened)
            yield say

    return start


def files(tmp_path, kind):
    return list((tmp_path / "anchors").glob(f"v1-{kind}-*.wav"))


def same(first, second):
    return first.latents.shape == second.latents.shape and torch.allclose(first.latents, second.latents, atol=1e-5)


async def test_default_is_one_speaker_for_all_segments_transports_and_restarts(start, http, tmp_path, tiny_checkpoint):
    async with start() as say:
        segments, _ = await say(THREE)
        await http.post(f"{say.url}/v1/audio/speech", json={"input": "Over HTTP.", "voice": "alloy"})
        (anchor,) = {id(each.reference): each.reference for each in say.opened}.values()
        assert (len(segments), say.opened[-1].text, all(each.reuses_prefix for each in say.opened)) == (
            3,
            "Over HTTP.",
            True,
        )
        _, before = await say("Hello.", seed=3)
    async with start() as say:
        assert not any("harbor" in each.text for each in say.at_start)
        (segment,), after = await say("Hello.", seed=3)
    assert same(anchor, segment.reference)
    assert np.array_equal(before, after)

    # The audio is the model's own for that reference, and holds nothing else.
    pcm, rate = read_wav(files(tmp_path, "default")[0].read_bytes())
    backend = load(tiny_checkpoint)
    backend._tokenize = lambda text: [200 + len(text)]
    voices = Voice(reference=Recording(from_s16le(pcm), rate)), Voice()
    anchored, plain = (audio_of(backend, "Hello.", backend.prepare_voice(voice), Options(3)) for voice in voices)
    assert agreement_db(anchored, after) > agreement_db(plain, after) + 6
    assert np.abs(anchored - after).max() < 1 / 32767


async def test_the_operator_chooses_the_default(start, http, tmp_path):
    anchors = []
    for voices in ({}, {"default_seed": 1}, {"default_description": "a giant"}):
        async with start(**voices) as say:
            anchors.append((await say("Hi."))[0][0].reference)
            await http.post(
                f"{say.url}/v1/audio/voices",
                data={"name": "mine", "consent": "yes"},
                files={"audio_sample": recordings.wav()},
            )
    assert [same(anchors[0], other) for other in anchors] == [True, False, False]
    async with start(aliases={"default": "mine", "alloy": "default"}, default_seed=2) as say:
        assert len({id((await say("Hi.", voice=name))[0][0].reference) for name in ("default", "alloy", "mine")}) == 1
    assert len(files(tmp_path, "default")) == 3


async def test_random_speaks_at_once_and_anchors_the_rest_to_its_first_audio(start):
    async with start() as say:
        (first, second, third), audio = await say(THREE, voice="random")
        assert (first.reference, second.reference is third.reference) == (None, True)
        heard = second.reference._samples.flatten().numpy()
        assert agreement_db(resample(audio[: 3 * heard.size], 48000, 16000), heard) > 40
        assert not same((await say(THREE, voice="random"))[0][1].reference, second.reference)


async def test_a_new_description_gets_a_lasting_anchor_from_its_first_audio(start, tmp_path):
    async with start() as say:
        (first, second, third), _ = await say(THREE, instructions="A deep voice")
        assert (first.reference, second.reference is third.reference) == (None, True)
        await eventually(lambda: files(tmp_path, "described"))
        (fixed,) = [each for each in say.opened if "harbor" in each.text]
        assert fixed.reference is second.reference
        (later,), _ = await say("Again.", instructions="a deep  voice")
        assert (await say("Again.", instructions="a high voice"))[0][0].reference is None
    async with start() as say:
        assert same((await say("Again.", instructions="A deep voice"))[0][0].reference, later.reference)


async def test_a_damaged_anchor_is_made_again(start, tmp_path, caplog):
    async with start():
        (file,) = files(tmp_path, "default")
    file.write_bytes((content := file.read_bytes())[:5000])
    async with start():
        assert (file.read_bytes(), "cannot use the anchor" in caplog.text) == (content, True)


async def test_brackets_describe_the_voice_only_over_http(start, http):
    async with start() as say:
        assert (await say("(Optional) Add it."))[0][0][:2] == ("(Optional) Add it.", None)
        say.opened.clear()
        await http.post(f"{say.url}/v1/audio/speech", json={"input": "(a child. Shy)Add it."})
        async with websockets.connect(f"{say.url.replace('http', 'ws')}/v1/audio/speech/stream") as socket:
            texts = [{"type": "input.text", "text": text} for text in ("(a man. ", "Old) One. Two.")]
            for message in ({"type": "session.config"}, *texts, {"type": "input.done"}, {"type": "session.close"}):
                await socket.send(json.dumps(message))
                await asyncio.sleep(0.02)
            async for _ in socket:
                pass
        spoken = [each for each in say.opened if "harbor" not in each.text]
        assert [each[:2] for each in spoken] == [
            ("Add it.", "a child. Shy"),
            ("One.", "a man. Old"),
            ("Two.", "a man. Old"),
        ]
        assert spoken[2].reference is not None


@pytest.mark.parametrize(
    ("text", "read"),
    [
        ("(Optional) Add it (now).", "Optional, Add it (now)."),
        ("（可选）添加", "可选, 添加"),
        ("((a) b)", "a, b)"),
        ("(Yes).", "Yes."),
        ("(Half", "Half"),
    ],
)
def test_the_model_never_sees_a_leading_bracket_that_should_be_spoken(tiny_checkpoint, text, read):
    seen, voice = [], load(tiny_checkpoint).prepare_voice(Voice())
    build_prompt(text, None, voice, lambda text: seen.append(text) or [1], 128)
    assert seen[0] == read
