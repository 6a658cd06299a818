import asyncio
import os
import queue
import subprocess
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from pytest import approx

import voxwire
from tests import ROOT
from tests.doubles import FakeBackend, levels, words
from tests.recordings import samples_in, speech_like, wav
from tests.serving import eventually


@pytest.fixture
def tts(local):
    with voxwire.load() as tts:
        yield tts
    assert local.is_shut_down


def test_threads_share_the_batch_and_each_gets_its_own_audio(tts, local):
    local.batches.clear()
    local.fixed_s = 0.01
    with ThreadPoolExecutor(8) as threads:
        streamed = threads.map(lambda n: b"".join(tts.stream(f"{n} " * 10)), range(10, 14))
        whole = threads.map(lambda n: tts.generate(f"{n} " * 10).pcm, range(14, 18))
        assert [levels(pcm) for pcm in (*streamed, *whole)] == [[n] * 10 for n in range(10, 18)]
    assert max(len(texts) for _, texts in local.batches) >= 4


async def test_more_tasks_than_may_wait_are_all_served(local):
    with voxwire.load(engine={"max_waiting": 8}) as tts:
        made = await asyncio.gather(*(tts.agenerate(f"{n}") for n in range(10, 60)))
    assert [levels(audio.pcm) for audio in made] == [[n] for n in range(10, 60)]


def test_speech_begins_before_the_text_has_ended(tts):
    pieces = queue.Queue()
    pieces.put("10 20. A")
    audio = tts.stream(iter(pieces.get, None))
    first = next(audio)
    pieces.put("nd 30")
    pieces.put(None)
    assert levels(first + b"".join(audio)) == [10, 20, 50, 30]


async def test_so_it_does_for_tasks_and_an_error_in_the_text_reaches_its_reader(tts, local):
    is_heard = asyncio.Event()

    async def pieces(last):
        yield "10 20. A"
        await is_heard.wait()
        yield last

    pcm = b""
    async for packet in tts.astream(pieces("nd 30")):
        pcm += packet
        is_heard.set()
    assert levels(pcm) == [10, 20, 50, 30]
    with pytest.raises(TypeError, match="must be str, not NoneType"):
        [packet async for packet in tts.astream(pieces(None))]
    with pytest.raises(ZeroDivisionError):
        list(tts.stream(str(1 / n) for n in (1, 0)))


async def test_leaving_early_frees_the_slot(tts, local):
    for _ in tts.stream(words(600)):
        break
    await eventually(lambda: not local.streams, 5)
    async for _ in tts.astream(words(600)):
        break
    await eventually(lambda: not local.streams, 5)
    local.fixed_s = 0.02
    task = asyncio.create_task(tts.agenerate(words(600)))
    await eventually(lambda: local.streams)
    task.cancel()
    await eventually(lambda: not local.streams, 5)


def test_options_and_recordings_reach_the_model(tts, local):
    Path("a.wav").write_bytes(wav())
    clips = {"reference_audio": Path("a.wav"), "prompt_audio": wav(speech_like(2)), "prompt_text": "Said."}
    audio = tts.generate("TONE RUNAWAY", sample_rate=16000, speed=2, seed=5, inference_timesteps=3, **clips)
    voice, options = local.prepared[-1](), local.options[-1][1]
    assert (voice.reference.samples.size, voice.prompt.samples.size, voice.prompt_text) == (144000, 96000, "Said. ")
    assert (options.seed, options.inference_timesteps) == (5, 3)
    assert (audio.sample_rate, audio.duration_s, audio.was_cut) == (16000, approx(0.16, abs=0.02), True)
    for name in ("out.wav", "out.FLAC"):
        audio.save(name)
        samples, rate = samples_in(Path(name).read_bytes())
        assert (samples, rate) == (approx(audio.samples, abs=1e-4), 16000)
    os.mkfifo("pipe")
    with pytest.raises(ValueError, match="not a plain file"):
        audio.save("pipe")


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("Hi", {"voice": "nobody"}, "unknown_voice"),
        ("Hi", {"speed": 9}, "invalid_request: speed"),
        ("Hi", {"cfg_value": 2}, "unsupported"),
        ("Hi", {"reference_audio": "missing.wav"}, "cannot read 'missing.wav'"),
        ("Hi", {"reference_audio": b"not audio"}, "corrupt"),
        ("Hi", {"prompt_audio": wav()}, "go together"),
        ("CRASH", {}, "internal"),
        ("a " * 60_000, {}, "too_large"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_failure_is_named_and_costs_only_its_call(tts, text, options, cause):
    for call in (tts.generate, lambda *text, **options: list(tts.stream(*text, **options))):
        with pytest.raises(voxwire.SpeechError, match=cause):
            call(text, **options)
    assert levels(tts.generate("10").pcm) == [10]


def test_wrong_settings_and_names_are_refused(tts):
    with pytest.raises(voxwire.SetupError, match=r"did you mean 'engine.slots'"):
        voxwire.load(engine={"slot": 2})
    with pytest.raises(TypeError, match="no option vioce"):
        tts.generate("Hi", vioce="a")


async def test_closing_fails_what_is_under_way_and_frees_the_model(monkeypatch):
    backends = [FakeBackend(fixed_s=0.02, slots=2)]
    model, before = weakref.ref(backends[0]), set(threading.enumerate())
    monkeypatch.setattr("voxwire.library.speaker.load_backend", lambda _: backends.pop())
    tts = voxwire.load()
    calls = asyncio.gather(*(tts.agenerate(words(600)) for _ in range(8)), return_exceptions=True)
    next(audio := tts.stream(words(600)))
    await asyncio.to_thread(tts.close)
    assert [type(error) for error in await calls] == [voxwire.SpeechError] * 8
    for late in (lambda: list(audio), lambda: tts.generate("Hi"), lambda: list(tts.stream("Hi"))):
        with pytest.raises(voxwire.SpeechError, match="closed"):
            late()
    await eventually(lambda: model() is None, 5)
    await eventually(lambda: not [t for t in set(threading.enumerate()) - before if "voxwire" in t.name], 5)


def test_the_model_is_gone_before_close_returns(monkeypatch):
    class Heavy(FakeBackend):
        def __del__(self):
            time.sleep(0.3)
            freed.append(True)

    freed = []
    monkeypatch.setattr("voxwire.library.speaker.load_backend", lambda _: Heavy())
    voxwire.load().close()
    assert freed


def test_a_program_that_never_closes_it_ends_cleanly():
    code = """
import sys, voxwire, voxwire.client
assert "torch" not in sys.modules and "av" not in sys.modules
import voxwire.library.speaker, tests.doubles
voxwire.library.speaker.load_backend = lambda _: tests.doubles.FakeBackend()
next(unfinished := voxwire.load().stream("Go on. " * 1000))
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, cwd=ROOT)
    assert (result.returncode, result.stderr) == (0, b"")


def test_captions_come_with_the_audio_when_asked_for(tts):
    assert tts.generate("10 20", speed=2, captions="srt").captions == "1\n00:00:00,000 --> 00:00:00,160\n10 20\n\n"
    assert tts.generate("10 20").captions is None
    with pytest.raises(voxwire.SpeechError, match="one of srt, vtt, json"):
        tts.generate("10", captions="ass")
