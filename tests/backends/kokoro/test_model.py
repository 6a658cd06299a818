"""The published Kokoro, loaded once, on a few short phrases."""

import subprocess
import sys
import tarfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tests.backends.driving import audio_of, patches_of
from tests.hearing import assert_says
from tests.serving import serving, wire
from voxwire.audio.pcm import AUDIBLE_LEVEL, agreement_db, first_sound_s
from voxwire.backends.base import Options, Voice
from voxwire.backends.catalog import load_backend
from voxwire.backends.kokoro.files import PUBLISHED_VOICES, find_files
from voxwire.backends.kokoro.saved import load_renderer
from voxwire.base.errors import RequestError
from voxwire.base.onnx_sessions import cpu_session
from voxwire.config import Config
from voxwire.text.segments import Segment

pytestmark = pytest.mark.computing(is_long=True)
needs_misaki = pytest.mark.skipif(sys.version_info >= (3, 13), reason="misaki does not support this Python")

RATE = 24000


@pytest.fixture(scope="module")
def voices_dir(tmp_path_factory):
    """From the makers' JavaScript package, since not every mirror of the hub has the voices."""
    folder = tmp_path_factory.mktemp("kokoro")
    subprocess.run(["npm", "pack", "--silent", "--prefer-offline", "kokoro-js@1.2.1"], cwd=folder, check=True)
    with tarfile.open(folder / "kokoro-js-1.2.1.tgz") as archive:
        for member in archive:
            if member.name.endswith(".bin"):
                (folder / member.name.rpartition("/")[2]).write_bytes(archive.extractfile(member).read())
    return folder


@pytest.fixture(scope="module")
def kokoro(voices_dir):
    backend = load_backend(Config(model="kokoro", kokoro={"voices_dir": str(voices_dir)}, engine={"threads": 2}))
    yield backend
    backend.shut_down()


def test_a_mix_sounds_as_from_the_untouched_graph_and_the_same_from_the_cache(kokoro, voices_dir, monkeypatch):
    files = find_files(None, str(voices_dir))
    assert [file.stem for file in files.voices] == PUBLISHED_VOICES
    tokens = [files.read_vocabulary()[symbol] for symbol in "$ɡˈO.$"]
    sky, bella = (np.fromfile(voices_dir / f"af_{name}.bin", "<f4").reshape(-1, 1, 256)[3] for name in ("sky", "bella"))
    feed = {"input_ids": np.array([tokens]), "style": 0.75 * sky + 0.25 * bella, "speed": np.ones(1, np.float32)}
    whole = cpu_session(files.graph).run(None, feed)[0].ravel()
    voice = kokoro.prepare_voice(kokoro.capabilities.compose_voice("af_sky(3)+af_bella"))
    assert agreement_db(whole, ours := audio_of(kokoro, "Go.", voice)) > 60
    # A second start does not read the export.
    checksum, cache_dir = kokoro.capabilities.origin.checksums["model.onnx"], Path(Config().kokoro.cache_dir)
    monkeypatch.setattr(kokoro, "_renderer", load_renderer(Path("absent"), checksum, 1, cache_dir.expanduser()))
    assert agreement_db(ours, audio_of(kokoro, "Go.", voice)) > 60


def test_streams_take_turns_in_short_steps_and_do_not_change_each_other(kokoro):
    voice = kokoro.prepare_voice(Voice())
    kept, dropped = (kokoro.open(Segment(text), voice, Options(seed=5)) for text in ("Hi.", "No."))
    patches, works = [], []
    while not (patches and patches[-1].last):
        works.append(kept.next_work)
        patches += kokoro.step([kept])
        if len(patches) < 8:
            kokoro.step([dropped])
    kokoro.close(dropped)
    assert max(work.step_size for work in works[1:]) < 0.1 * works[1].size
    assert sum(work.step_size for work in works[1:]) == pytest.approx(works[1].size)
    assert np.array_equal(patches[-1].samples, audio_of(kokoro, "Hi."))


def test_marks_fall_where_the_sound_is(kokoro):
    patches = [patch for patch in patches_of(kokoro, "Well, we saw a show.") if patch.samples.size]
    samples = np.concatenate([patch.samples for patch in patches])
    words = {timed.word.text: timed for patch in patches for timed in patch.timing.words}
    assert (len(patches), list(words)) == (2, ["Well,", "we", "saw", "a", "show."])
    audible_s = np.flatnonzero(np.abs(samples) > AUDIBLE_LEVEL) / RATE
    pause = np.diff(audible_s).argmax()
    assert 0.15 < audible_s[pause + 1] - audible_s[pause] < 0.3
    marked_s = words["Well,"].start_s, words["we"].start_s, words["show."].end_s
    assert marked_s == pytest.approx(audible_s[[0, pause + 1, -1]], abs=0.1)
    # A hiss has most of its energy above 2.5 kHz, and a vowel has little.
    power = np.abs(np.fft.rfft(samples[: samples.size // 240 * 240].reshape(-1, 240) * np.hanning(240))) ** 2
    is_hiss = power[:, 25:].sum(axis=1) > 0.5 * power.sum(axis=1) + 1e-4
    hisses_s = (np.flatnonzero(is_hiss[1:] & ~is_hiss[:-1]) + 1) / 100
    starts_s = [words[word].start_s for word in ("saw", "show.")]
    errors_s = [min(start_s - hisses_s, key=abs) for start_s in starts_s]
    assert np.abs(errors_s).max() < 0.035
    assert abs(np.mean(errors_s)) < 0.0125, "the marks are a frame of 25 ms early or late"


@needs_misaki
@pytest.mark.parametrize(
    ("language", "text", "symbols"),
    [("zh", "你好，cat。", "ni↓xau↓, kˈæt."), ("ja", "東京、cat。", "toːkʲoː, kˈæt.")],
)
def test_chinese_and_japanese_are_read_with_their_latin_words_in_english(kokoro, language, text, symbols):
    assert kokoro._front_end.transcribe(Segment(text), language).symbols == symbols


@needs_misaki
@pytest.mark.parametrize(
    ("language", "figures", "words"),
    [("ja", "12,000,000,000円", "百二十億円"), ("ja", "٣.5%", "三点ゴーパーセント"), ("zh", "007", "零零七")],
)
def test_figures_that_misaki_would_misread_are_written_out(kokoro, language, figures, words):
    ours, written = (kokoro._front_end.transcribe(Segment(text), language).symbols for text in (figures, words))
    assert ours == written != ""


@needs_misaki
def test_a_character_with_no_reading_is_the_callers_error(kokoro):
    with pytest.raises(RequestError, match="no reading for '兙'"):
        kokoro.open(Segment("三兙水"), kokoro.prepare_voice(Voice("zf_xiaobei")), Options(seed=0))


def test_a_mix_that_drawls_is_refused_before_its_audio_is_made(kokoro):
    with pytest.raises(RequestError, match="the limit is 30 s"):
        audio_of(
            kokoro,
            "When the committee finally met on the following Tuesday",
            kokoro.prepare_voice(Voice("af_sky-af_nicole(99)")),
        )


def test_a_voice_whose_extra_is_missing_says_so(kokoro, monkeypatch):
    monkeypatch.delitem(kokoro._front_end._transcribers, "ja", raising=False)
    with pytest.raises(RequestError, match="kokoro-ja extra"):
        kokoro.capabilities.compose_voice("jf_alpha")


async def test_a_server_speaks_a_mix_at_once_and_refuses_a_bad_one(kokoro, monkeypatch, tmp_path):
    monkeypatch.setattr(kokoro, "shut_down", lambda: None)
    monkeypatch.setattr("voxwire.engine.warm_up._ENOUGH_S", 0.0)
    brief = replace(kokoro.capabilities, sample_text="A, b.", compiles_when_first_run=False)
    monkeypatch.setattr(kokoro, "capabilities", brief)  # for the warm-up
    text = "Yes, that is right."
    async with serving(kokoro, data_dir=str(tmp_path)) as url, wire(url) as socket:
        await socket.send("speak", id="bad", text=text, voice="bm_george(0)+af_sky")
        assert "above zero" in (await socket.until("done"))["error"]["message"]
        await socket.send("speak", id="a", text=text, voice="bm_george(2)+af_sky", marks=True)
        done = await socket.until("done")
    assert done["reason"] == "complete"
    assert first_sound_s(socket.audio("a"), 48000) < 0.06
    assert [word["text"] for marks in socket.events("marks") for word in marks["words"]] == text.split()
    assert_says(text, socket.audio("a"), error_rate_below=0.01)
