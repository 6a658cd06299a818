"""Several voices in one backend, and voices that do not use espeak. Only English weights are at hand for them."""

import json
import os
import shutil
from dataclasses import replace

import numpy as np
import pytest

from tests.backends.driving import audio_of
from tests.backends.piper.voices import backend_of, machines_cache, variant
from voxwire.audio.pcm import agreement_db
from voxwire.audio.resampler import resample
from voxwire.backends.base import Options, Voice
from voxwire.backends.piper.files import find_voice, find_voices
from voxwire.backends.piper.phonemes import Phonemizer
from voxwire.base.errors import SetupError
from voxwire.text.segments import Segment

pytestmark = pytest.mark.computing(is_long=True)

# Each Cyrillic letter gets the id of its sound, so that the English weights read Russian by its letters.
SOUNDS = dict(zip("абвгдезиклмнопрстуфхшя ,.^$_", "abvɡdɛziklmnopɹstufhʃa ,.^$_", strict=True))


def settings_for(phoneme_type, code):
    settings = {"phoneme_type": phoneme_type, "language": {"code": code}}
    if phoneme_type == "text":
        ids = json.loads(find_voice(None).with_suffix(".onnx.json").read_bytes())["phoneme_id_map"]
        settings["phoneme_id_map"] = {letter: ids[sound] for letter, sound in SOUNDS.items()}
    return settings


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """The default voice's weights twice: as a Russian voice that reads letters at 16 kHz, and as themselves."""
    folder = tmp_path_factory.mktemp("voices")
    olga = variant(folder, stem="olga", audio={"sample_rate": 16000}, **settings_for("text", "ru_RU"))
    for record in machines_cache().glob("piper-graphs-*/*/checksum"):  # The default's graphs need not be made again.
        shutil.copytree(record.parent, folder / record.parent.relative_to(machines_cache()), copy_function=os.symlink)
    return backend_of(olga, find_voice(None), cache_dir=folder, threads=2)


def test_a_voice_that_reads_letters_is_calibrated_on_its_own(pair):
    olga, english = (pair.prepare_voice(Voice(name)).model for name in ("olga", "en_US-ljspeech-medium"))
    assert 0.6 < olga.gain / english.gain < 1.6
    assert 0.3 < np.abs(audio_of(pair, "Вот наша улица, а там наш дом.")).max() < 0.98
    assert pair.capabilities.warnings == ()
    languages = pair.capabilities.voice_languages
    assert [(it.tag, it.reads_some_of("dom")) for it in languages.values()] == [("ru-RU", False)] * 2 + [
        ("en-US", True)
    ]


def test_voices_share_a_step_and_a_sample_rate_and_each_sounds_as_it_does_alone(pair, monkeypatch):
    texts = {"olga": "Вот наш дом.", "en_US-ljspeech-medium": "Here is our house."}
    voices = {name: pair.prepare_voice(Voice(name)) for name in texts}
    streams = {name: pair.open(Segment(text), voices[name], Options(seed=0)) for name, text in texts.items()}
    heard = {name: [] for name in texts}
    while streams:
        assert len({stream.next_work.kind for stream in streams.values()}) == 1
        for name, patch in zip(list(streams), pair.step(list(streams.values())), strict=True):
            heard[name].append(patch.samples)
            if patch.last:
                pair.close(streams.pop(name))
    assert pair.capabilities.sample_rate == 22050
    for name, rate in (("olga", 16000), ("en_US-ljspeech-medium", 22050)):
        monkeypatch.setattr(pair, "capabilities", replace(pair.capabilities, sample_rate=rate))
        alone = resample(audio_of(pair, texts[name], voices[name]), rate, 22050)
        assert agreement_db(alone, np.concatenate(heard[name])) > 60


def test_admission_counts_each_voices_own_cost(pair, monkeypatch):
    model = pair.prepare_voice(Voice("en_US-ljspeech-medium")).model
    options = Options(0, own_voice="en_US-ljspeech-medium")
    before = pair.steady_work(options), pair.steady_work(Options(0))
    monkeypatch.setattr(model, "products_per_frame", 8 * model.products_per_frame)
    assert (pair.steady_work(options).size, pair.steady_work(Options(0))) == (8 * before[0].size, before[1])


def said(phonemizer, text):
    return "".join(phoneme for script in phonemizer.scripts(Segment(text)) for phoneme in script.phonemes)


def test_a_voice_that_reads_letters_keeps_capitals_and_numbers(tmp_path, caplog):
    phonemizer = Phonemizer(variant(tmp_path, **settings_for("text", "ru_RU")), tmp_path)
    assert said(phonemizer, "Дом$ 2, Q.") == "дом два, ."
    assert caplog.text == ""


def test_a_hebrew_voice_has_a_sample_and_drops_neither_numbers_nor_unpointed_words(tmp_path):
    phonemizer = Phonemizer(variant(tmp_path, **settings_for("hebrew", "he_IL")), tmp_path)
    assert len(phonemizer.sample_ids()) > 100
    (script,) = phonemizer.scripts(Segment("שָׁלוֹם עולם 3"))
    assert len("".join(script.phonemes).split()) == 3
    assert [word.text for word in dict.fromkeys(script.owners) if word] == ["שָׁלוֹם", "עולם", "3"]


@pytest.mark.parametrize(("phoneme_type", "extra"), [("japanese", "ja"), ("thai", "th"), ("pinyin", "zh")])
def test_a_missing_phonemiser_is_named_with_its_extra(tmp_path, monkeypatch, phoneme_type, extra):
    path = variant(tmp_path, phoneme_type=phoneme_type)
    monkeypatch.setattr("importlib.util.find_spec", lambda _: None)
    with pytest.raises(SetupError, match=rf"pip install 'piper-tts\[{extra}\]'"):
        backend_of(path)


def test_a_voice_is_loaded_once_and_no_two_share_a_name(tmp_path):
    assert find_voices(None, ["en_US-ljspeech-medium"]) == [find_voice(None)]
    namesake = variant(tmp_path, "en_US-john-medium", stem="en_US-ljspeech-medium")
    with pytest.raises(SetupError, match="that name is taken"):
        find_voices(None, [str(namesake)])
