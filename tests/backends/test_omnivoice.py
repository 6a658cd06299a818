import asyncio
import threading

import numpy as np
import pytest
import torch

from tests.recordings import data_uri, speech_like, wav
from tests.serving import eventually, health, is_idle, serving, wire
from voxwire.audio.pcm import agreement_db
from voxwire.backends.base import Options, Recording
from voxwire.backends.catalog import load_backend
from voxwire.base.errors import RequestError, SetupError
from voxwire.client import SpeechError, connect
from voxwire.config import Config

pytestmark = pytest.mark.computing(is_long=True)

QUICK = {"inference_timesteps": 4}


@pytest.fixture(scope="module")
def model(tiny_omnivoice):
    from voxwire.backends.omnivoice.model import Model

    return Model(tiny_omnivoice["checkpoint"], torch.device("cpu"))


def test_each_sentence_of_a_batch_is_what_the_package_makes_of_it_alone(model, tiny_omnivoice):
    from omnivoice import OmniVoice

    from voxwire.backends.omnivoice.model import PendingSentence

    package, clip = OmniVoice.from_pretrained(tiny_omnivoice["checkpoint"]), speech_like(2)
    cases = [("Hi.", "en-US", "English", "male", 1), ("A longer sentence.", "german", "de", None, 2)]
    for cloning in ({}, {"ref_audio": (torch.tensor(clip), 48000), "ref_text": "The words that it says."}):
        prompt = model.encode(Recording(clip, 48000), cloning["ref_text"]) if cloning else None
        sentences = [
            PendingSentence(t, prompt, Options(seed, words, 1.5, 8, ours)) for t, ours, _, words, seed in cases
        ]
        for made, (text, _, language, words, seed) in zip(model.generate(sentences, lambda: None), cases, strict=True):
            torch.manual_seed(seed)
            (expected,) = package.generate(text, language, instruct=words, num_step=8, guidance_scale=1.5, **cloning)
            assert agreement_db(expected, made) > 60
        torch.manual_seed(99)
        (other,) = package.generate(text, language, num_step=8, guidance_scale=1.5, **cloning)
        assert agreement_db(other, made) < 30


async def test_sessions_share_batches_and_neither_a_batch_nor_bad_input_holds_anyone(
    tiny_omnivoice, tmp_path, monkeypatch, http
):
    from voxwire.backends.omnivoice.model import Model

    batches, finished, may_go_on, generate = [], [], threading.Event(), Model.generate

    def watched(self, sentences, before_step):
        batches.append(sentences)
        if sentences[0].text == "Wait.":
            may_go_on.wait(60)
        if any(sentence.text == "Crash." for sentence in sentences):
            raise MemoryError
        made = generate(self, sentences, before_step)
        finished.extend(sentence.text for sentence in sentences)
        return made

    async def say(text, **options):
        async with connect(url) as client:
            return await (await client.speak(text, live=False, **QUICK, **options)).read()

    async def all_are_waiting():
        return (await health(url))["streams"] == len(texts)

    monkeypatch.setattr(Model, "generate", watched)
    monkeypatch.setattr(
        "voxwire.recognition.whisper.Whisper.transcribe", lambda *_: "These are the words that it heard."
    )
    async with serving(None, data_dir=str(tmp_path), **tiny_omnivoice) as url, wire(url) as socket:
        assert batches[-1][0].prompt.ref_text.startswith("Just before dawn")  # The default voice is an anchor.
        await socket.send("speak", text="Wait.")
        await eventually(lambda: batches[-1][0].text == "Wait.")
        batches.clear()
        texts = {"One.": "default", "Two.": "random", "Three.": "default", "Four.": "random", "Crash.": "default"}
        others = asyncio.gather(*(say(text, voice=voice) for text, voice in texts.items()), return_exceptions=True)
        for options, cause in [
            ({"instructions": "a giant"}, "Valid English items"),
            ({"language": "elvish"}, "elvish"),
        ]:
            with pytest.raises(SpeechError, match=f"invalid_request: .*{cause}"):
                await say("Hi.", **options)
        await socket.send("cancel")
        assert (await socket.until("done"))["reason"] == "cancelled"
        await eventually(all_are_waiting)
        may_go_on.set()
        *spoken, crashed = await others
        assert all(isinstance(pcm, bytes) and pcm for pcm in spoken)
        assert crashed.code == "internal"
        assert "Wait." not in finished
        shared = [sorted(sentence.text for sentence in batch) for batch in batches if len(batch) > 1]
        assert sorted(shared) == [["Crash.", "One.", "Three."], ["Four.", "Two."]]

        await say("Its first words. And more.", voice="random")
        assert batches[-1][0].prompt.ref_text == "Its first words."
        body = {"input": "Hello there.", "ref_audio": data_uri(wav()), "extra_params": QUICK}
        assert (await http.post(f"{url}/v1/audio/speech", json=body)).is_success
        assert batches[-1][0].prompt.ref_text == "These are the words that it heard."
        assert "far too short" in (await http.post(f"{url}/v1/audio/speech", json=body | {"ref_text": "A"})).text
        await eventually(lambda: is_idle(url))


async def test_a_stuck_model_fails_its_callers(model):
    from voxwire.backends.omnivoice.batcher import Batcher

    batcher, released = Batcher(model, 1, stuck_after_s=0.1), threading.Event()
    for work in (released.wait, np.zeros):
        with pytest.raises(RequestError, match="stuck"):
            await batcher.on_thread(work)
    released.set()


def test_what_is_missing_is_named(tmp_path, monkeypatch):
    with pytest.raises(SetupError, match="not an OmniVoice checkpoint"):
        load_backend(Config(model="omnivoice", checkpoint=str(tmp_path)))
    monkeypatch.setattr("importlib.util.find_spec", lambda _: None)
    with pytest.raises(SetupError, match=r"venv .venv-omnivoice && .venv-omnivoice/bin/pip install '/.*\[omnivoice\]'"):
        load_backend(Config(model="omnivoice"))
