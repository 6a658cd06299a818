import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import httpx
import numpy as np
import pytest

from tests.hearing import WHISPER, load_whisper, word_error_rate
from voxwire.audio.pcm import from_s16le, to_s16le
from voxwire.audio.wav import wav_bytes
from voxwire.cli import main
from voxwire.recognition.errors import count_errors
from voxwire.tools.evaluation import scores
from voxwire.tools.evaluation.faults import find_faults
from voxwire.tools.evaluation.items import ITEMS

pytestmark = pytest.mark.computing(is_long=True)

PATCH = 2 * 7680  # bytes in 160 ms
TEXTS = [item.say or item.text for item in ITEMS if item.language == "en"]


def loudest_patch(pcm):
    return PATCH * max(
        range(2, len(pcm) // PATCH - 2), key=lambda n: from_s16le(pcm[n * PATCH - 480 : n * PATCH]).std()
    )


def dropped(pcm):
    return pcm[: (at := loudest_patch(pcm))] + pcm[at + PATCH :], 48000


def repeated(pcm):
    return pcm[: (at := loudest_patch(pcm)) + PATCH] + pcm[at:], 48000


@pytest.fixture
def tampering(piper_url):
    """Some other server, which has no /health, and passes Piper's audio on through `fault`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            pcm = httpx.post(piper_url + self.path, content=body, trust_env=False).content[44:]
            self.send_response(200)
            self.end_headers()
            self.wfile.write(wav_bytes(*server.fault(pcm)))

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.fault = f"http://127.0.0.1:{server.server_port}", lambda pcm: (pcm, 48000)
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


def judge_with(monkeypatch, transcribe):
    monkeypatch.setattr("voxwire.recognition.whisper.Whisper", lambda _: SimpleNamespace(transcribe=transcribe))


def skim(*arguments, **options):
    return load_whisper().skim(*arguments, **options, guess=" ".join(TEXTS))


def skim_or_transcribe(*arguments, **options):
    heard = skim(*arguments, **options)
    is_verbatim = any(word_error_rate([text], [heard]) == 0 for text in TEXTS)
    return heard if is_verbatim else load_whisper().transcribe(*arguments, **options)


def evaluate(url, *flags):
    return main(["eval", "--url", url, "--whisper", WHISPER, *map(str, flags)])


@pytest.mark.usefixtures("brief_trials")
def test_piper_says_the_words_alone_and_in_a_crowd_and_beats_stock_on_numbers(piper_url, tmp_path, capsys, monkeypatch):
    judge_with(monkeypatch, skim_or_transcribe)
    groups = ["--groups", "english", "numbers", "chinese", "cloning", "descriptions"]
    assert evaluate(piper_url, *groups, "--items", 3, "--stock-piper", "en_US-ljspeech-medium", "-o", tmp_path) == 0
    run = scores.read_run(tmp_path)
    totals = scores.totals(run.scores)
    assert totals["english, among 8"].rate <= totals["english, alone"].rate <= 0.05
    assert totals["numbers, alone"].rate < totals["numbers, stock Piper"].rate
    assert not any(totals["english, among 8"].faults.values())
    assert run.skipped.keys() == {"chinese", "cloning", "descriptions"}
    assert "Skipped cloning" in capsys.readouterr().out
    page = (tmp_path / "index.html").read_text("utf-8")
    assert all(f'src="{file.name}"' in page for file in tmp_path.glob("*.wav"))
    assert page.count("<audio") == len(run.scores) == 18


def test_a_dropped_patch_a_repeated_one_and_a_wrong_rate_are_regressions(tampering, tmp_path, capsys, monkeypatch):
    judge_with(monkeypatch, skim)  # These faults are found without the words.
    flags = ["--groups", "english", "--items", 1, "--listeners", 1]
    assert (
        evaluate(tampering.url, *flags, "-o", tmp_path) == evaluate(tampering.url, *flags, "--against", tmp_path) == 0
    )
    for fault, complaint in (
        (dropped, "clicks rose from 0 to 1"),
        (repeated, "repeats rose from 0 to 1"),
        (lambda pcm: (pcm, 24000), "odd length rose from 0 to 1"),
        (lambda pcm: (pcm, 44100), "the audio lasts"),
    ):
        tampering.fault = fault
        capsys.readouterr()
        assert evaluate(tampering.url, *flags, "--against", tmp_path) == 1
        assert complaint in capsys.readouterr().out


def test_clipping_is_counted():
    tone = np.sin(np.arange(48000) * 2 * np.pi * 100.3 / 48000).astype(np.float32)
    assert [find_faults(to_s16le(gain * tone), 48000, "hello there")["clipped"] for gain in (0.9, 1.5)] == [0, 201]


@pytest.mark.parametrize(
    ("expected", "heard", "counts"),
    [
        ("Ten a m, it's on.", "ten AM its on", (0, 5)),
        ("a note book", "A notebook!", (0, 3)),
        ("one two three", "one too three three", (2, 3)),
        ("今天很好。", "今天好", (1, 4)),
    ],
)
def test_errors_are_words_or_characters(expected, heard, counts):
    assert count_errors(expected, heard) == counts


def test_a_saved_run_that_cannot_be_used_is_named(tmp_path, capsys):
    assert evaluate("http://127.0.0.1:9", "--against", tmp_path) == 1
    (tmp_path / "run.json").write_text(json.dumps({"version": 2}))
    assert evaluate("http://127.0.0.1:9", "--against", tmp_path) == 1
    first, second = capsys.readouterr().err.splitlines()
    assert ("cannot read" in first, "not a run that voxwire eval saved" in second) == (True, True)
