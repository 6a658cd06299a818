"""Marks from each source, as a client gets them, on real speech."""

import itertools
import re

import numpy as np
import pytest

from tests.doubles import FakeBackend
from tests.hearing import use_8_bit_products
from tests.serving import serving, wire
from voxwire.audio.pcm import from_s16le
from voxwire.cli import main
from voxwire.config import MarksConfig
from voxwire.marks.alignment import aligned_source
from voxwire.marks.estimate import ESTIMATE
from voxwire.recognition.ctc import CtcRecognizer
from voxwire.text.segments import Segment
from voxwire.text.words import words_of
from voxwire.tools.bench.prompts import PROMPTS
from voxwire.tools.measure.marks import RATE, score_source, self_labelled

pytestmark = [pytest.mark.computing(is_long=True), pytest.mark.usefixtures("warmed_once")]

TEXT = "🎉 It costs $12. Mom put <b>five</b> in the box — maybe."
VISEMES = set("sil PP FF TH DD kk CH SS nn RR aa E I O U".split())


@pytest.fixture(scope="module")
def recognizer():
    use_8_bit_products((recognizer := CtcRecognizer(MarksConfig().aligner))._model)
    return recognizer


@pytest.fixture(autouse=True)
def one_recognizer(monkeypatch, recognizer):
    monkeypatch.setattr("voxwire.recognition.ctc.CtcRecognizer", lambda _: recognizer)


async def marked(url, text, **options):
    """Also checks that every mark comes no later than the audio in which it begins."""
    async with wire(url) as client:
        await client.send("speak", id="a", text=text, seed=1, marks=True, **options)
        done = await client.until("done")
    words, visemes, levels, audio_ms = [], [], [], 0
    for item in client.log:
        if isinstance(item, bytes):
            audio_ms += len(item) / 96
            assert 20 * len(levels) >= audio_ms
        elif item["type"] == "marks":
            assert all(mark["end_ms"] >= mark["start_ms"] >= audio_ms - 1 for mark in item["words"] + item["visemes"])
            assert item["levels"]["start_ms"] == 20 * len(levels) or not item["levels"]["values"]
            words, visemes, levels = words + item["words"], visemes + item["visemes"], levels + item["levels"]["values"]
    return client, done, words, visemes, levels


@pytest.mark.parametrize("speed", [1, 1.6])
@pytest.mark.parametrize(
    ("setting", "source"),
    [("auto", "model"), ("followed", "followed"), ("estimate", "estimate"), ("aligned", "aligned")],
)
async def test_marks_point_into_the_clients_text_and_cover_the_audio(piper, setting, source, speed):
    async with serving(piper, marks={"source": setting}) as url:
        client, done, words, visemes, levels = await marked(url, TEXT, speed=speed)
    assert {marks["source"] for marks in client.events("marks")} == {source}
    assert [word["text"] for word in words] == [word for word in TEXT.split() if word != "—"]
    assert all(TEXT[word["start"] : word["end"]] == word["text"] for word in words)
    for marks in (words, visemes):
        assert all(a["start_ms"] <= b["start_ms"] for a, b in itertools.pairwise(marks))
        assert marks[-1]["start_ms"] < done["audio_ms"] < marks[-1]["end_ms"] + 1200
    assert all(a["end_ms"] == b["start_ms"] for a, b in itertools.pairwise(visemes))
    assert {"sil", "PP", "FF", "SS"} <= {viseme["viseme"] for viseme in visemes} <= VISEMES
    frames = np.split(from_s16le(client.audio("a")), range(960, len(client.audio("a")) // 2, 960))
    assert levels == pytest.approx([np.sqrt(np.mean(frame**2)) for frame in frames], abs=0.001)
    assert ("align_ms" in done["timing"]) == (source in ("followed", "aligned"))


async def test_marks_change_no_audio_and_come_only_if_asked(piper_url):
    client, *_ = await marked(piper_url, PROMPTS[0])
    async with wire(piper_url) as plain:
        await plain.send("speak", id="a", text=PROMPTS[0], seed=1)
        await plain.until("done")
    assert (plain.events("marks"), plain.audio("a")) == ([], client.audio("a"))


async def test_pipers_visemes_are_where_their_sounds_are(piper_url):
    client, _, _, visemes, _ = await marked(piper_url, "Sally saw six seals sit on a log. " + PROMPTS[7])
    samples = from_s16le(client.audio("a"))

    def sound_of(name):
        return np.concatenate([samples[48 * v["start_ms"] : 48 * v["end_ms"]] for v in visemes if v["viseme"] == name])

    hissiness = {name: np.diff(sound_of(name)).std() / sound_of(name).std() for name in ("SS", "aa")}
    assert hissiness["SS"] > 3 * hissiness["aa"]
    assert sound_of("aa").std() > 3 * sound_of("sil").std()


def test_phonemes_find_their_words_when_joined_or_expanded(piper):
    (script,) = piper._default.phonemizer.scripts(Segment("Put it in the 21 bins."))
    sounds = {}
    for phoneme, word in zip(script.phonemes, script.owners, strict=True):
        if word:
            sounds[word.text] = sounds.get(word.text, "") + phoneme.strip("ˈˌ")
    assert (sounds["in"], sounds["the"], sounds["bins."]) == ("ɪn", "ðə", "bɪnz")
    assert re.fullmatch("twɛnt.w.n", sounds["21"])


def test_word_starts_against_pipers_hidden_durations(piper, recognizer):
    speech = [self_labelled(piper, text) for text in PROMPTS[2:6]]
    assert np.median(score_source(aligned_source(recognizer), speech).word_errors_ms) < 50
    assert np.median(score_source(ESTIMATE, speech).word_errors_ms) < 120


def test_pipers_lips_are_closed_in_the_silence_before_each_burst(piper):
    _, samples, truth = self_labelled(piper, "I saw a pear, a bee, a pie, a bow, a paw and a bear.")
    hiss = np.diff(samples)
    loudness = np.convolve(hiss[: hiss.size // 48 * 48].reshape(-1, 48).std(1), np.ones(10), "same")  # for each ms
    assert len(truth.closures_s) == 6
    for start_ms, end_ms in np.rint(1000 * np.array(truth.closures_s)).astype(int):
        burst_ms = (
            start_ms - 40 + loudness[start_ms - 40 : end_ms + 20].argmin()
        )  # The burst follows the quietest moment.
        assert start_ms <= burst_ms <= end_ms
        assert loudness[start_ms : start_ms + 30].min() < loudness[end_ms : end_ms + 100].max() / 5


def test_eval_scores_a_servers_marks_and_notices_late_ones(piper_url, capsys, monkeypatch):
    def scores():
        assert main(["eval", "--marks", "--url", piper_url, "--groups", "english", "--items", "2"]) == 0
        _, row, delay = capsys.readouterr().out.splitlines()
        assert delay.startswith("First packet, with marks against without: ")
        source, words, median_ms, _, _, closed, *_ = row.split()
        return source, int(words), int(median_ms), int(closed.split("/")[0])

    source, words, median_ms, closed = scores()
    assert (source, words) == ("model", 24)
    assert median_ms < 40
    assert closed >= 3
    monkeypatch.setattr("voxwire.tools.evaluation.marks.from_s16le", lambda pcm: from_s16le(pcm)[RATE // 5 :])
    _, _, median_ms, closed = scores()
    assert median_ms > 150
    assert closed < 2


@pytest.mark.parametrize(("source", "slack"), [("followed", 0), ("estimate", 1)])
async def test_heard_text_is_found_without_marks(piper, source, slack):
    async with serving(piper) as url:
        _, _, words, _, _ = await marked(url, PROMPTS[5])
    async with serving(piper, marks={"source": source}) as url, wire(url) as client:
        await client.send("speak", id="a", text=PROMPTS[5], seed=1)
        await client.until("done")
        for played_ms, counts in ((words[3]["start_ms"] + 150, range(3 - slack, 4 + slack)), (10**6, [len(words)])):
            await client.send("cancel", id="a", played_ms=played_ms)
            assert len((await client.receive())["heard_text"].split()) in counts


async def test_text_that_the_aligner_cannot_spell_is_estimated_in_its_turn():
    async with serving(FakeBackend(), marks={"source": "aligned"}) as url:
        client, done, words, _, _ = await marked(url, "One two three four. 你 好 吗。 Five six.")
    sources = [marks["source"] for marks in client.events("marks") for _ in marks["words"]]
    assert sources == ["aligned"] * 4 + ["estimate"] * 3 + ["aligned"] * 2
    assert (done["audio_ms"], len(words)) == (9 * 160, 9)


async def test_a_failed_aligner_fails_its_utterance_and_a_cancel_outruns_it(monkeypatch, recognizer):
    async with serving(FakeBackend(), marks={"source": "aligned"}) as url, wire(url) as client:
        await client.send("speak", text="Go on and on. " * 9, marks=True)
        await client.send("cancel")
        assert (await client.until("done"))["reason"] == "cancelled"
        monkeypatch.setattr(recognizer, "log_probabilities", lambda _: 1 / 0)
        await client.send("speak", text="One two.", marks=True)
        assert "aligner failed" in (await client.until("done"))["error"]["message"]
        await client.send("speak", text="One two.")
        assert (await client.until("done"))["reason"] == "complete"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("“Well—no,” - he said.", ["“Well—", "no,”", "he", "said."]),
        ("他说：“好。”共128元", ["他", "说：", "“好。”", "共", "128", "元"]),
    ],
)
def test_words_keep_their_punctuation(text, expected):
    assert [word.text for word in words_of(Segment(text))] == expected
