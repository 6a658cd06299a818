import asyncio

import numpy as np
import pytest

from tests.doubles import levels
from tests.serving import eventually, serving
from voxwire.audio.pcm import from_s16le
from voxwire.client import SpeechError, connect

MS = 96  # bytes


@pytest.fixture
async def client(backend):
    async with serving(backend, text={"stall_ms": 50, "lexicon": {"GIF": "jif"}}) as url, connect(url) as client:
        backend.opened.clear()
        yield client


async def test_the_model_gets_words_and_the_client_gets_its_own_text_back(backend, client):
    utterance = await client.speak("A **GIF** is $2 🎉 now", marks=True)
    await utterance.read()
    assert backend.opened == ["A jif is two dollars now"]
    assert [word["text"] for marks in utterance.marks for word in marks["words"]] == ["A", "**GIF**", "is", "$2", "now"]
    assert (await utterance.cancel(played_ms=640))["heard_text"] == "A **GIF** is $2"


async def test_options_choose_the_rules(backend, client):
    for options in ({"normalize": False}, {"language": "zh"}, {"language": "German"}):
        await (await client.speak("*2*", **options)).read()
    assert backend.opened == ["*2*", "二", "2"]


async def test_a_break_is_silence_of_its_length_and_marks_count_it(client):
    utterance = await client.speak('11 <break time="1200ms"/> 22', normalize=False, marks=True)
    pcm = await utterance.read()
    assert (len(pcm), any(pcm[165 * MS : 1360 * MS]), levels(pcm[1360 * MS :])) == (1520 * MS, False, [22])
    assert [word["start_ms"] for marks in utterance.marks for word in marks["words"]] == [0, 1360]


async def test_a_flood_of_breaks_is_paced_like_speech(client):
    utterance = await client.speak('<break time="10s"/>' * 5000)
    await anext(utterance)
    await asyncio.sleep(0.3)
    await utterance.cancel()
    assert utterance.done["audio_ms"] < 15_000


async def test_a_bad_break_fails_after_the_words_before_it(backend, client):
    with pytest.raises(SpeechError, match="a break must have a time"):
        await (await client.speak('First. <break time="1h"/> Second.')).read()
    assert backend.opened == ["First."]


async def test_a_fault_in_reading_fails_one_utterance_and_hangs_nothing(client, monkeypatch):
    monkeypatch.setattr("voxwire.text.normalizer.detect", lambda *_: 1 / 0)
    with pytest.raises(SpeechError, match="could not be read"):
        await (await client.speak("One. Two. Three. 4.")).read()
    assert await (await client.speak("Fine.")).read()


async def test_stalled_text_is_spoken_without_its_half_word(backend, client):
    utterance = await client.speak("Hello my fri", more=True)
    await eventually(lambda: backend.opened)
    await utterance.append("end.")
    await eventually(lambda: len(backend.opened) == 2)
    assert backend.opened == ["Hello my", "friend."]


async def test_a_stall_cuts_nothing_while_the_listener_has_audio_in_hand(backend, client):
    utterance = await client.speak("word " * 50 + "end. And then a", more=True)
    await eventually(lambda: backend.opened)
    await asyncio.sleep(0.3)
    await utterance.append(" pause.")
    await utterance.end()
    await utterance.read()
    assert backend.opened[-1] == "And then a pause."


async def test_sentences_are_joined_by_one_pause_and_no_jump(client):
    pcm = await (await client.speak("40 0! 0 0 60! 80!", normalize=False)).read()
    samples = from_s16le(pcm)
    edges_ms = np.flatnonzero(np.diff(samples > 0.2)) / 48
    assert edges_ms == pytest.approx([160, 160 + 320, 640, 940], abs=4)
    assert (len(pcm), np.abs(np.diff(samples[630 * 48 :])).max() < 0.005) == (1100 * MS, True)


async def test_a_chapter_reaches_the_model_a_few_sentences_at_a_time(backend, client):
    utterance = await client.speak("It is 5 km on. " * 3300)
    await anext(utterance)
    await utterance.cancel()
    assert set(backend.opened) == {"It is five kilometers on."}
    assert len(backend.opened) < 20
