import contextlib
import errno
import itertools
import os
import resource
import shutil

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from piper import PiperVoice, SynthesisConfig

from tests.backends.driving import audio_of, patches_of
from tests.backends.piper.voices import backend_of, variant
from voxwire.audio.pcm import agreement_db
from voxwire.backends.base import Options, Voice
from voxwire.backends.piper import preparation
from voxwire.backends.piper.encoder import faster
from voxwire.backends.piper.files import find_voice
from voxwire.backends.piper.networks import Network
from voxwire.backends.piper.parts import make_noise_an_input, split
from voxwire.backends.piper.windows import WindowPlan
from voxwire.base.errors import RequestError, SetupError
from voxwire.text.segments import Segment
from voxwire.tools.bench.peers import piper_session
from voxwire.tools.bench.prompts import PROMPTS

pytestmark = pytest.mark.computing(is_long=True)


@pytest.fixture(scope="module")
def piper():
    return backend_of(find_voice(None), threads=2)


@pytest.fixture
def short_sample(piper, monkeypatch):
    """Voices that are prepared from now on are checked on a fifth of the usual speech."""
    monkeypatch.setattr("voxwire.backends.piper.phonemes._ENGLISH_SAMPLE", "Is this loud?")


def opened(backend, text):
    return backend.open(Segment(text), backend.prepare_voice(Voice()), Options(seed=0))


def insert_before_last(graph, nodes_for):
    last = graph.node.pop()
    graph.node.extend(nodes_for(last.input[0], "inserted"))
    last.input[0] = "inserted"
    graph.node.append(last)


@pytest.mark.parametrize("name", [None, "en_US-john-medium", "en_GB-cori-high"])
def test_windows_equal_stock_pipers_whole_sentence(piper, short_sample, monkeypatch, tmp_path, name):
    path = find_voice(name)
    backend = backend_of(path, cache_dir=tmp_path) if name else piper
    stock = PiperVoice(piper_session(path, threads=1), backend._default.config)
    assert backend.capabilities.warnings == ()
    monkeypatch.setattr(backend._default, "_scales", np.array([0, 1, 0], np.float32))
    no_noise = SynthesisConfig(noise_scale=0, length_scale=1, noise_w_scale=0, normalize_audio=False)
    monkeypatch.setattr(backend._default, "windows", WindowPlan(full_s=0.4))
    for text, least_patches in (("Oh.", 1), (PROMPTS[0], 3)):  # The first is shorter than the decoder reads ahead.
        (whole,) = stock.synthesize(text, no_noise)
        patches = [patch.samples for patch in patches_of(backend, text) if patch.samples.size]
        ours, expected = np.concatenate(patches), whole.audio_float_array
        assert len(patches) >= least_patches
        unlimited = np.abs(ours) < 0.85
        gain = np.median(ours[expected != 0] / expected[expected != 0])
        assert agreement_db((expected * gain)[unlimited], ours[unlimited]) > 70


def test_the_rewritten_encoder_gives_what_the_export_does_even_for_wild_noise():
    make_noise_an_input(model := onnx.load(find_voice(None)))
    exported, random = split(model).encoder, np.random.default_rng(0)
    # Up to 4 standard deviations of 2 reach every bin of the splines, and the straight lines past them.
    feed = {"input": random.integers(1, 130, (1, 400)), "input_lengths": np.array([400])}
    feed |= {"scales": np.array([0, 1, 2], np.float32), "noise0": random.standard_normal(800, np.float32)}
    expected, ours = (Network(it.SerializeToString(), 1)(feed) for it in (exported, faster(exported)))
    assert np.unique(expected[2]).size > 10
    np.testing.assert_allclose(ours[2], expected[2], rtol=1e-3)
    assert min(agreement_db(expected[at].ravel(), ours[at].ravel()) for at in (0, 1)) > 100


def test_audio_depends_on_the_seed_and_not_on_the_windows(piper):
    audio = audio_of(piper, PROMPTS[7], options=Options(seed=1))
    assert agreement_db(audio, audio_of(piper, PROMPTS[7], options=Options(seed=1), lead_s=9.0)) > 80
    assert agreement_db(audio, audio_of(piper, PROMPTS[7], options=Options(seed=2))) < 10
    assert 0.3 < np.abs(audio).max() < 0.99


def test_streams_side_by_side_equal_each_alone_even_if_a_step_fails(piper, monkeypatch):
    voice, renderer = piper.prepare_voice(Voice()), piper._default.side_by_side
    streams = [piper.open(Segment(text), voice, Options(seed=0), lead_s=9.0) for text in PROMPTS[6:8]]
    heard, network, calls = {stream: [] for stream in streams}, renderer._decoder, itertools.count()
    monkeypatch.setattr(renderer, "_decoder", lambda feed: 1 / 0 if next(calls) == 2 else network(feed))
    while running := [stream for stream in streams if not (heard[stream] and heard[stream][-1].last)]:
        try:
            patches = piper.step(running)
        except ZeroDivisionError:
            patches = [piper.step([stream])[0] for stream in running]
        for stream, patch in zip(running, patches, strict=True):
            heard[stream].append(patch)
    assert next(calls) > 4
    for stream, text in zip(streams, PROMPTS[6:8], strict=True):
        piper.close(stream)
        assert agreement_db(audio_of(piper, text), np.concatenate([patch.samples for patch in heard[stream]])) > 80


def test_a_short_window_grows_to_the_length_of_the_one_beside_it(piper):
    voice = piper.prepare_voice(Voice())
    streams = [piper.open(Segment(PROMPTS[5]), voice, Options(seed=0), lead_s) for lead_s in (0.0, 9.0)]
    piper.step(streams)
    assert streams[0].next_work.audio_s < streams[1].next_work.audio_s
    short, long = (patch.samples.size for patch in piper.step(streams))
    assert short == pytest.approx(long, abs=256)
    for stream in streams:
        piper.close(stream)


def test_the_first_window_is_longer_in_company(piper, monkeypatch):
    monkeypatch.setattr(piper._default, "windows", WindowPlan(full_s=1.2))

    def first_s():
        return next(patch.samples.size for patch in patches_of(piper, PROMPTS[0]) if patch.samples.size) / 22050

    alone_s, other = first_s(), opened(piper, "Hi.")
    assert alone_s < 0.3 <= first_s()
    piper.close(other)
    assert first_s() == alone_s


def test_if_the_blocked_kernels_fail_standard_operators_give_the_same_audio(piper, short_sample, monkeypatch, tmp_path):
    monkeypatch.setattr(preparation, "channel_block", lambda: 5)  # It does not divide the channels.
    plain = backend_of(find_voice(None), cache_dir=tmp_path)
    plain._default.gain = piper._default.gain  # It was measured on another sample.
    assert (piper.capabilities.warnings, "windowed" in plain.capabilities.description) == ((), True)
    assert "only standard operators" in plain.capabilities.warnings[0]
    assert agreement_db(audio_of(plain, PROMPTS[0]), audio_of(piper, PROMPTS[0])) > 70


def test_loud_speech_bends_and_never_clips(piper, monkeypatch):
    monkeypatch.setattr(piper._default, "gain", np.float32(10))
    assert 0.9 < np.abs(audio_of(piper, PROMPTS[0])).max() < 0.99


def test_double_brackets_are_not_read_as_phonemes(piper):
    assert np.array_equal(audio_of(piper, "Open the [[draft]] page."), audio_of(piper, "Open the draft page."))


def test_a_segment_of_numbers_is_encoded_in_bounded_pieces(piper):
    stream = opened(piper, "777777777 " * 30)
    piper.close(stream)
    assert len(stream.pending) > 3
    assert max(len(script.ids) for script in stream.pending) < 700


def test_a_voice_whose_windows_differ_runs_whole_with_a_warning(short_sample, tmp_path, caplog):
    def subtract_peak(source, result):
        return [helper.make_node("ReduceMax", [source], ["peak"]), helper.make_node("Sub", [source, "peak"], [result])]

    backend = backend_of(variant(tmp_path, None, lambda graph: insert_before_last(graph, subtract_peak)))
    assert "whole sentences" in caplog.text
    assert "whole sentences" in backend.capabilities.warnings[0]
    (patch,) = patches_of(backend, PROMPTS[0])
    assert np.array_equal(patch.samples, audio_of(backend, PROMPTS[0]))
    assert patch.samples.size > 22050


def test_the_speakers_of_a_voice_are_its_voices(short_sample, tmp_path):
    def add_speakers(graph):
        # The export of a single-speaker voice leaves the name on one of its weights.
        next(tensor for tensor in graph.initializer if tensor.name == "sid").name = "weight"
        for node in graph.node:
            node.input[:] = ["weight" if name == "sid" else name for name in node.input]
        graph.input.append(helper.make_tensor_value_info("sid", TensorProto.INT64, [1]))
        graph.initializer.append(numpy_helper.from_array(np.array([1, 0.5], np.float32).reshape(2, 1, 1), "speakers"))
        lookup = helper.make_node("Gather", ["speakers", "sid"], ["speaker"])
        insert_before_last(graph, lambda x, y: [lookup, helper.make_node("Mul", [x, "speaker"], [y])])

    backend = backend_of(variant(tmp_path, None, add_speakers, num_speakers=2, speaker_id_map={"loud": 0, "soft": 1}))
    assert backend.capabilities.voices == ("default", "voice", "loud", "soft")
    assert "windowed" in backend.capabilities.description
    loud, soft = (audio_of(backend, PROMPTS[0], backend.prepare_voice(Voice(name))) for name in ("loud", "soft"))
    assert soft.std() / loud.std() == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("rtf", [0.01, 0.1, 0.3])
def test_each_window_can_be_rendered_while_the_last_plays(rtf):
    plan = WindowPlan(1.2, rtf, context_s=0.3)
    window_s = plan.first_s(lead_s=0.0)
    for _ in range(8):
        assert rtf * (plan.after_s(window_s) + 0.3) < 0.7 * window_s
        window_s = plan.after_s(window_s)


def test_a_voice_that_cannot_be_used_says_why(tmp_path):
    with pytest.raises(SetupError, match="neither a path that exists nor a Piper voice"):
        find_voice("ljspeech")
    (tmp_path / "a.onnx").write_bytes(b"not a model")
    with pytest.raises(SetupError, match=r"a\.onnx\.json is missing"):
        find_voice(str(tmp_path))
    shutil.copy(f"{find_voice(None)}.json", tmp_path / "a.onnx.json")
    with pytest.raises(SetupError, match="not an ONNX model"):
        backend_of(find_voice(str(tmp_path)))


def test_with_every_descriptor_taken_it_still_says_every_word(piper):
    def phonemes():  # The second word needs another dictionary.
        return [script.phonemes for script in opened(piper, "Hello, नमस्ते.").pending]

    expected, limits = phonemes(), resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.ExitStack() as stack:
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(limits[0], 1024), limits[1]))
        with contextlib.suppress(OSError):
            while True:
                stack.callback(os.close, os.open(os.devnull, os.O_RDONLY))
        starved = phonemes()
    assert starved == expected != []


def test_without_its_dictionary_espeak_is_an_error_and_not_silence(piper, monkeypatch):
    assert not opened(piper, "^").pending
    monkeypatch.setattr("piper.espeakbridge.get_phonemes", lambda _: [("", ".", True)])  # as it answers then
    with pytest.raises(RuntimeError, match="cannot read its dictionary"):
        opened(piper, "Hello.")


def test_if_the_spare_descriptors_are_taken_the_utterance_is_refused(piper, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EMFILE, "Too many open files")

    with monkeypatch.context() as patch:
        patch.setattr("os.open", refuse)
        with pytest.raises(RequestError, match="Too many open files"):
            opened(piper, "Hello.")
    assert opened(piper, "Hello.").pending
