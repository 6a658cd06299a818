import numpy as np
import pytest
import torch

from tests.backends.driving import audio_of, patches_of
from tests.backends.voxcpm2.crowd import CASES, alone, worst_agreement_db
from voxwire.audio.pcm import agreement_db
from voxwire.backends.base import Options, Recording, Voice
from voxwire.backends.voxcpm2.transformer import Transformer
from voxwire.base.errors import RequestError
from voxwire.text.segments import Segment
from voxwire.tools.bench.prompts import PROMPTS
from voxwire.tools.verify.cases import hum

pytestmark = pytest.mark.computing(is_long=True)


def test_a_stream_among_others_that_come_and_go_equals_that_stream_alone(load):
    worst_db, sizes = worst_agreement_db(*(load(inference_timesteps=3) for _ in range(2)), seed=1)
    assert worst_db > 100
    assert max(sizes) >= 3


def test_a_batch_is_one_pass(load, monkeypatch):
    backend = load()
    streams = [backend.open(Segment(text), backend.prepare_voice(Voice()), Options(0)) for text in PROMPTS[2:6]]
    for _ in range(2):
        backend.step(streams)
    passes, causal = [], Transformer.causal
    monkeypatch.setattr(
        Transformer, "causal", lambda lm, x, cache, place: passes.append(place) or causal(lm, x, cache, place)
    )
    backend.step(streams)
    assert [place.positions.shape for place in passes] == [(4, 1), (4, 1)]
    assert passes[0].positions.unique().numel() > 1


def test_a_reused_slot_remembers_nothing_not_even_nan(load):
    backend = load(slots=1, inference_timesteps=3)
    expected = alone(backend, CASES[0])
    poison = Recording(np.full(16000, np.nan, np.float32), 16000)
    assert np.isnan(audio_of(backend, "Sure", backend.prepare_voice(Voice("poison", poison, poison, "Hi. ")))).all()
    assert np.array_equal(alone(backend, CASES[0]), expected)


def test_a_voice_is_prepared_once_in_pieces_and_its_prefix_reused(load):
    backend = load()
    voice = backend.prepare_voice(Voice("long", reference=hum(120, 10, 44100)))
    first, second = (patches_of(backend, "Sure.", voice) for _ in range(2))
    assert [sum(not patch.samples.size for patch in patches) for patches in (first, second)] == [11 + 3, 1]
    assert agreement_db(*(np.concatenate([patch.samples for patch in patches]) for patches in (first, second))) > 100


def test_a_step_that_failed_can_be_run_again(load, monkeypatch):
    backend = load(inference_timesteps=3)
    expected = audio_of(backend, PROMPTS[0])
    stream = backend.open(Segment(PROMPTS[0]), backend.prepare_voice(Voice()), Options(0))
    patches = backend.step([stream])
    while not patches[-1].last:
        with monkeypatch.context() as broken:
            broken.setattr(backend.networks, "vae_decoder", lambda *_: 1 / 0)
            with pytest.raises(ZeroDivisionError):
                backend.step([stream])
        patches += backend.step([stream])
    assert np.array_equal(np.concatenate([patch.samples for patch in patches]), expected)


def test_streamed_decoding_equals_whole_decoding(load):
    decoder, latents = load().networks.vae_decoder, torch.randn(2, 40, 64, generator=torch.Generator().manual_seed(0))
    state, pieces = decoder.new_state(2), []
    for piece in latents.split(4, dim=1):
        audio, state = decoder(piece, state)
        pieces.append(audio)
    assert agreement_db(decoder(latents, decoder.new_state(2))[0].numpy(), torch.cat(pieces, 1).numpy()) > 100


def test_bfloat16_stays_close_on_the_first_patch(load):
    exact, rounded = (audio_of(load(dtype=dtype), PROMPTS[0])[:7680] for dtype in ("float32", "bfloat16"))
    assert 30 < agreement_db(exact, rounded) < 100


def test_a_prompt_too_long_for_the_context_is_refused_and_takes_no_slot(load):
    backend = load(slots=1, context_positions=128)
    with pytest.raises(RequestError, match="context_positions"):
        audio_of(backend, "é" * 100)
    assert audio_of(backend, "Sure").size
