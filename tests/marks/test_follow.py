"""The source that listens: how well it follows, what it does with the wrong text, and how long it holds audio back."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.decoding import decoded, sounds_ms
from tests.doubles import PATCH_S
from tests.session.rig import Rig
from voxwire.audio.resampler import resample
from voxwire.marks.bands import BANDS, POWER_OF_LEVEL, BandMeter
from voxwire.marks.choice import choose_sources
from voxwire.marks.follow import Follower, followed_source
from voxwire.marks.sounds import VISEME_OF_SOUND, sounds_of
from voxwire.marks.source import Pace
from voxwire.marks.spelling import guess_sounds
from voxwire.marks.timing import Timing
from voxwire.text.segments import Segment
from voxwire.text.words import words_of
from voxwire.tools.bench.prompts import PROMPTS
from voxwire.tools.evaluation.lip_sync import LipSyncScore
from voxwire.tools.measure.marks import RATE, replay, score_source, self_labelled
from voxwire.tools.training.labels import band_matrix, power_spectra

pytestmark = pytest.mark.computing(is_long=False)

KNIGHT = "The knight combed my map of Bombay."


@pytest.fixture(scope="module")
def speech(piper):
    return [self_labelled(piper, text) for text in (KNIGHT, *PROMPTS[2:6])]


def check_order(text, marks, audio_s):
    assert [timed.word for timed in marks.words] == words_of(Segment(text))
    assert all(a.start_s < a.end_s <= b.start_s for a, b in itertools.pairwise(marks.words))
    assert all(a.start_s < a.end_s == b.start_s for a, b in itertools.pairwise(marks.visemes))
    assert (marks.visemes[0].start_s, marks.visemes[-1].end_s) == (0, pytest.approx(audio_s))


@pytest.mark.parametrize("model_rtf", [0.3, 1.0])
def test_it_finds_pipers_hidden_words_and_closures(speech, model_rtf):
    score = score_source(followed_source(), speech, model_rtf)
    assert (np.percentile(score.word_errors_ms, [50, 90, 100]) < [30, 80, 300]).all()
    assert score.closures_shown >= 0.9 * score.closures > 10
    assert score.closures_for_none <= 0.2 * score.closures
    assert score.gaps == 0


def test_silent_letters_have_no_shape(speech):
    marks = replay(followed_source(), KNIGHT, speech[0].samples, 0.3)
    knight = marks.words[1]
    shapes = [v.viseme for v in marks.visemes if knight.start_s - 0.05 <= v.start_s < knight.end_s - 0.1]
    assert "nn" in shapes
    assert "kk" not in shapes


@pytest.mark.parametrize("text", ["No.", "She sells sea shells on the shore, " * 6, "今天天气很好。", "🎉"])
def test_the_mouth_follows_the_sound_if_the_text_is_wrong(speech, text):
    _, samples, truth = speech[0]
    marks = replay(followed_source(), text, samples, 0.3)
    check_order(text, marks, samples.size / RATE)
    score = LipSyncScore()
    score.add(truth._replace(word_starts_s=[]), [], marks.visemes)
    assert score.agreeing_steps > 0.4 * score.speech_steps  # The wrong text's own shapes would get 0.2.
    assert score.closures_shown >= score.closures - 2


def test_the_mouth_rests_in_silence_whatever_the_text_says():
    marks = replay(followed_source(), KNIGHT, np.zeros(RATE, np.float32), 0.3)
    check_order(KNIGHT, marks, 1.0)
    assert {timed.viseme for timed in marks.visemes} == {"sil"}


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.text(max_size=30),
    st.sampled_from([8000, 11025, 16000, 22050, 24000, 44100, 48000]),
    st.lists(st.tuples(st.sampled_from([0, 1, 333, 960, 5000, 70000]), st.sampled_from([0, 0.03, 0.6])), max_size=6),
)
def test_any_text_and_any_patches_give_marks_in_order_and_never_late(text, rate, patches):
    follower, marks, audio_s = Follower(Segment(text), rate, Pace()), Timing(), 0.0
    for index, (size, follower.look_ahead_s) in enumerate([(7, 0), *patches]):
        Follower.hear_all([follower], [np.random.default_rng(size).normal(0, 0.1, size).astype(np.float32)])
        follower.has_ended, audio_s = index == len(patches), audio_s + size / rate
        while follower.prepare():
            released_s, timing = follower.settled_s, follower.advance()
            assert all(timed.start_s >= released_s for timed in (*timing.words, *timing.visemes))
            marks.words += timing.words
            marks.visemes += timing.visemes
    check_order(text, marks, audio_s)


def test_a_batch_gives_what_each_stream_gives_alone(speech):
    def follow(indices):
        followers = {index: Follower(Segment(speech[index].text), RATE, Pace()) for index in indices}
        timings = {index: [] for index in indices}
        for turn in range(8):
            sizes = {index: 5000 + 1700 * index for index in indices}
            patches = [speech[index].samples[turn * size :][:size] for index, size in sizes.items()]
            Follower.hear_all(list(followers.values()), patches)
            ready = {index: follower for index, follower in followers.items() if follower.prepare()}
            Follower.work_all(list(ready.values()))
            for index, follower in ready.items():
                timings[index].append(follower.advance())
        return timings

    assert follow(range(len(speech))) == {index: follow([index])[index] for index in range(len(speech))}


@pytest.mark.parametrize("rate", [16000, 22050, 48000])
def test_the_server_measures_what_the_network_was_trained_on(speech, rate):
    trained_on = power_spectra(resample(speech[0].samples, RATE, 16000)[80:])[::2] @ band_matrix()
    meter, samples = BandMeter(rate), resample(speech[0].samples, RATE, rate)
    levels = b"".join(BandMeter.measure_all([meter], [patch])[0] for patch in np.array_split(samples, 13))
    measured = POWER_OF_LEVEL[list(levels)].reshape(-1, BANDS)
    assert np.median(np.abs(10 * np.log10(measured[:80] / trained_on[:80]))) < 1


@pytest.mark.parametrize(("word", "closures"), [("朋友们", 2), ("bomba", 3), ("मम्मी", 2), ("память", 2), ("谢谢", 0)])
def test_any_script_tells_where_the_lips_may_close(word, closures):
    shapes = [{VISEME_OF_SOUND[sound] for sound in sounds_of(guess.phonemes)} for guess in guess_sounds(word)]
    assert sum(own == {"PP"} for own in shapes) >= closures
    assert any("PP" in own for own in shapes) == bool(closures)


@pytest.mark.parametrize(
    ("setting", "gives_timing", "source"),
    [
        ("auto", False, "followed"),
        ("auto", True, "model"),
        ("followed", True, "followed"),
        ("estimate", False, "estimate"),
    ],
)
def test_the_setting_and_the_model_choose_the_source(setting, gives_timing, source):
    assert [chosen.name for chosen in choose_sources(setting, gives_timing, None)] == [source, source]


@pytest.fixture
def rig(tmp_path, monkeypatch):
    """Its worker runs on the virtual clock, and takes no time."""
    monkeypatch.setattr(
        "voxwire.marks.worker.ThreadPoolExecutor.submit", lambda _, work, clock: clock.call_soon(work, clock)
    )
    return Rig(tmp_path, marks={"source": "followed"})


def test_only_spare_lead_is_held_and_it_is_let_go_when_the_model_stalls(rig):
    client = rig.connect()
    client.send("speak", id="a", text="TONE " * 30 + "TONE.", marks=True)
    client.until("audio")
    started_s = rig.clock.time_s

    def sent_s():
        return len(client.audio("a")) / 2 / RATE

    def made_s():
        return client.session._queue["a"].outbox.made_s

    assert sent_s() == made_s() == PATCH_S
    rig.run_until(started_s + 1, lambda: made_s() > 2)
    assert 0.3 < made_s() - sent_s() < 0.6 + 0.75 + PATCH_S
    rig.engine.run_once = lambda: float("inf")
    while sent_s() < made_s() - 1e-6:
        assert sent_s() - (rig.clock.time_s - started_s) > 0.2
        rig.run_until(rig.clock.time_s + 0.01)
    assert client.events("marks")[-1]["visemes"][-1]["end_ms"] == round(1000 * made_s())


@pytest.mark.parametrize("format_", ["opus", "mp3"])
def test_compressed_audio_waits_for_its_marks_across_a_pause_in_the_text(rig, format_):
    client = rig.connect()
    client.send("speak", id="a", text="TONE TONE TONE", more=True, marks=True, format=format_)
    client.send("flush", id="a")
    rig.run_until(2)
    (_, end_ms), *_ = sounds_ms(decoded(client.packets("a"), format_, RATE), RATE)
    assert end_ms > 3000 * PATCH_S
    client.send("append", id="a", text=" TONE TONE.")
    client.send("end", id="a")
    client.until("done")
    shapes = [shape for marks in client.events("marks") for shape in marks["visemes"]]
    assert shapes[-1]["end_ms"] == pytest.approx(
        sounds_ms(decoded(client.packets("a"), format_, RATE), RATE)[1][1], abs=2
    )


def test_admission_counts_what_following_costs(rig):
    rig.service.mark_source = rig.service.mark_source._replace(rtf=0.3)
    for _ in range(4):
        rig.connect().send("speak", text="TONE " * 200, marks=True)
    rig.run_until(0.2)
    assert 0 < followed_source().rtf < 0.3
    assert rig.engine.occupancy().waiting == 2


def test_a_first_packet_is_whole_even_if_only_its_start_has_been_followed(rig, monkeypatch):
    monkeypatch.setattr("voxwire.marks.follow._MAX_RUN_FRAMES", 1)
    client = rig.connect()
    monkeypatch.setattr(client.session, "wake", client.read)
    client.send("speak", id="a", text="TONE TONE", marks=True)
    assert len(client.until("audio")) >= 2 * 0.08 * RATE


def test_words_that_were_never_heard_stay_in_order_within_their_sentence(rig):
    client, text = rig.connect(), "今天天气很好" * 6 + "。 TONE TONE."
    client.say(text, marks=True)
    words = [word for marks in client.events("marks") for word in marks["words"]]
    assert "".join(word["text"] for word in words) == text.replace(" ", "")
    assert all(a["start_ms"] <= a["end_ms"] <= b["start_ms"] for a, b in itertools.pairwise(words))
    assert words[-1]["end_ms"] <= client.events("done")[0]["audio_ms"]
