"""Each format gives a decoder the whole speech, at the times that the marks name."""

import numpy as np
import pytest
from pytest import approx

from tests.decoding import decoded, sounds_ms
from voxwire.audio.streams import bit_rates

COMPRESSED = [("opus", 48000), ("opus", 16000), ("ogg_opus", 48000), ("ogg_opus", 8000)]
COMPRESSED += [("mp3", rate) for rate in (8000, 22050, 24000, 44100)]
FORMATS = [("f32le", 44100), ("mulaw", 8000), ("alaw", 8000), *COMPRESSED]


def heard(client, id_="a"):
    (start,) = (event for event in client.events("start") if event["id"] == id_)
    return decoded(client.packets(id_), start["format"], start["sample_rate"])


def track(client, name, id_="a"):
    return [mark for marks in client.events("marks") if marks["id"] == id_ for mark in marks[name]]


def tones_ms(client, id_="a"):
    return [(word["start_ms"], word["end_ms"]) for word in track(client, "words", id_) if "TONE" in word["text"]]


def assert_tones_are_where_marked(client, rate, id_="a", within_ms=1.5):
    marked = tones_ms(client, id_)
    assert marked
    assert np.array(sounds_ms(heard(client, id_), rate)) == approx(np.array(marked), abs=within_ms)


@pytest.mark.parametrize(("format_", "rate"), FORMATS)
def test_the_first_and_last_sounds_are_whole_and_where_the_marks_say(client, format_, rate):
    client.say("TONE 0 TONE 0 0 TONE", format=format_, sample_rate=rate, marks=True)
    assert_tones_are_where_marked(client, rate)
    audio_ms = client.events("done")[0]["audio_ms"]
    assert 1000 * heard(client).size / rate == approx(audio_ms, abs=0.5)
    levels = [value for marks in client.events("marks") for value in marks["levels"]["values"]]
    assert len(levels) == approx(audio_ms / 20, abs=1)
    frames = heard(client)[: (len(levels) - 1) * rate // 50].reshape(-1, rate // 50)
    assert levels[:-1] == approx(np.sqrt((frames**2).mean(1)), abs=0.04)


@pytest.mark.parametrize("speed", [1, 1.5])
@pytest.mark.parametrize(("format_", "rate"), COMPRESSED)
def test_a_pause_in_the_text_keeps_no_sound_back_and_later_marks_stay_right(rig, client, format_, rate, speed):
    within_ms = 1.5 if speed == 1 else 30  # A change of speed moves a sound by itself.
    client.send("speak", id="a", text="0 TONE", more=True, format=format_, sample_rate=rate, marks=True, speed=speed)
    client.send("flush", id="a")
    rig.run_until(1)
    assert_tones_are_where_marked(client, rate, within_ms=within_ms)
    client.send("append", id="a", text=" TONE 0 TONE")
    client.send("end", id="a")
    client.until("done")
    assert len(tones_ms(client)) == 3
    assert_tones_are_where_marked(client, rate, within_ms=within_ms)
    open_from_ms = [shape["start_ms"] for shape in track(client, "visemes") if shape["viseme"] == "aa"]
    assert open_from_ms == [word["start_ms"] for word in track(client, "words")]


def test_a_pause_after_silence_adds_none(rig, client):
    client.send("speak", id="a", text="TONE 0", more=True, format="mp3", marks=True)
    client.send("flush", id="a")
    rig.run_until(1)
    client.send("append", id="a", text=" TONE")
    client.send("end", id="a")
    client.until("done")
    assert tones_ms(client) == [(23, 183), (343, 503)]


@pytest.mark.parametrize(("format_", "rate"), [("opus", 48000), ("mp3", 22050)])
def test_nothing_of_a_cancelled_utterance_is_in_the_next_and_a_replay_is_the_same(make_rig, format_, rate):
    client, options = make_rig(cache={"max_mb": 10}).connect(), {"format": format_, "sample_rate": rate, "marks": True}
    client.say("0 TONE", "first", **options)
    client.send("speak", id="cut", text="TONE " * 20, **options)
    client.until("audio")
    client.send("cancel", id="cut")
    client.say("0 TONE", "again", **options)
    assert client.events("done")[-1]["timing"]["cached"]
    assert client.packets("again") == client.packets("first")
    assert_tones_are_where_marked(client, rate, "again")


def test_played_ms_counts_as_the_decoder_does(client):
    client.say("TONE 0 TONE", format="mp3", sample_rate=8000)
    _, first_end_ms = sounds_ms(heard(client), 8000)[0]
    for played_ms, text in [(first_end_ms - 3, ""), (first_end_ms + 3, "TONE"), (9999, "TONE 0 TONE")]:
        client.send("cancel", id="a", played_ms=played_ms)
        assert client.until("cancelled")["heard_text"] == text


@pytest.mark.parametrize("rate", [8000, 16000, 22050, 24000, 32000, 44100, 48000])
def test_mp3_has_the_bit_rate_that_was_asked_for(client, rate):
    for bit_rate in bit_rates("mp3", rate):
        size = len(client.say("0 TONE", id_ := str(bit_rate), format="mp3", sample_rate=rate, bit_rate=bit_rate))
        assert 8000 * size / client.events("done")[-1]["audio_ms"] == approx(bit_rate, rel=0.02)
        assert sounds_ms(heard(client, id_), rate)


@pytest.mark.parametrize("format_", ["mulaw", "alaw"])
def test_telephone_formats_default_to_8_khz(client, format_):
    assert len(client.say("TONE", format=format_)) == 1280
    assert client.events("start")[0]["sample_rate"] == 8000


@pytest.mark.parametrize("format_", ["opus", "ogg_opus", "mp3"])
def test_blank_text_has_no_audio(client, format_):
    assert client.say(" ", format=format_) == b""


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"format": "opus", "sample_rate": 44100}, "opus has no sample_rate of 44100: use one of 8000, 16000"),
        ({"format": "mp3", "sample_rate": 22050, "bit_rate": 192000}, "at 22050 Hz should be one of 8000, 16000"),
        ({"format": "opus", "bit_rate": 64}, "should be 6000 to 256000"),
        ({"bit_rate": 64000}, "s16le is not compressed"),
        ({"format": "flac"}, "format: should be 's16le'"),
        ({"format": ["mulaw"]}, "format: should be 's16le'"),
    ],
)
def test_a_format_that_cannot_be_made_is_refused(client, options, cause):
    assert client.say("Hello.", **options) == b""
    assert cause in client.events("done")[0]["error"]["message"]
