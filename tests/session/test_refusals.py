import json

import pytest

from tests.doubles import levels, words

pytestmark = pytest.mark.computing


def still_speaks(client):
    client.send("speak", id="after", text="7")
    client.until("done", id="after")
    return levels(client.audio("after")) == [7]


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        ('{"type": "speak",', "not valid JSON"),
        ('{"type": "cancel", "played_ms": ' + "9" * 5000 + "}", "not valid JSON"),
        ("[1]", "must be a JSON object"),
        (b"\x00\x01", "binary frames"),
        ('{"type": "playback", "wait_ms": -1}', "wait_ms"),
        ('{"text": "Hi"}', "type must be one of speak"),
        ('{"type": ["speak"]}', "type must be one of speak"),
        ('{"type": "speak", "text": "Hi", "id": 5}', "id must be a string"),
        ('{"type": "speak", "text": "Hi", "more": true}', "needs an id"),
        ('{"type": "append", "text": "Hi"}', "id is required"),
        ('{"type": "append", "id": "x", "text": "Hi"}', "no utterance with the id 'x'"),
        ('{"type": "end", "id": "\\ud800"}', "no utterance with the id '\\ud800'"),
        ('{"type": "cancel", "id": "x"}', "no utterance with the id 'x'"),
        ('{"type": "cancel", "played_ms": 5}', "played_ms needs the id"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_an_unusable_message_is_an_error_and_the_session_goes_on(client, frame, cause):
    client.conversation.receive(frame)
    error = client.receive()
    assert (error["type"], error["code"]) == ("error", "invalid_request")
    assert cause in error["message"]
    assert still_speaks(client)


@pytest.mark.parametrize(
    ("fields", "code", "cause"),
    [
        ({"text": 5}, "invalid_request", "text: should be a valid string, got 5"),
        ({"text": None}, "invalid_request", "text is required"),
        ({"vioce": "x"}, "invalid_request", "unknown field 'vioce' (did you mean 'voice'?)"),
        ({"\ud800": 1}, "invalid_request", "valid string"),
        ({"seed": "1"}, "invalid_request", "seed: should be a valid integer"),
        ({"seed": 2**64}, "invalid_request", "seed: should be less than"),
        ({"live": 0}, "invalid_request", "live: should be a valid boolean"),
        ({"speed": float("nan")}, "invalid_request", "speed: should be a finite number"),
        ({"sample_rate": 11025}, "invalid_request", "should be one of 8000, 16000"),
        ({"inference_timesteps": 51}, "invalid_request", "less than or equal to 50, got 51"),
        ({"cfg_value": 2}, "unsupported", "fake has no option cfg_value"),
        ({"voice": "nobody"}, "unknown_voice", "no voice 'nobody'; there are: default, other"),
        ({"text": "a" * 100_001}, "too_large", "100001 characters, and the limit is 100000"),
        ({"text": "a" * 3_000_000}, "too_large", "bytes, and the limit is 2097152"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_refused_speak_ends_in_one_done(client, fields, code, cause):
    client.conversation.receive(json.dumps({"type": "speak", "id": "a", "text": "Hi"} | fields))
    done = client.receive()
    assert (done["type"], done["id"], done["reason"], done["error"]["code"]) == ("done", "a", "error", code)
    assert cause in done["error"]["message"]
    client.send("append", id="a", text="dropped quietly")
    assert still_speaks(client)
    assert (len(client.events("done")), client.events("error")) == (2, [])


def test_a_reused_id_is_an_error_that_leaves_its_owner_alone(client):
    client.send("speak", id="a", text="1", more=True)
    client.send("speak", id="a", text="2")
    assert "has been used" in client.until("error", id="a")["message"]
    client.send("end", id="a")
    client.until("done", reason="complete")
    client.send("speak", id="a", text="3")
    client.until("error", id="a")
    assert levels(client.audio("a")) == [1]


@pytest.mark.parametrize(("text", "code"), [(5, "invalid_request"), ("a" * 100_000, "too_large")], ids=["type", "size"])
def test_a_refused_append_fails_its_utterance(client, text, code):
    client.send("speak", id="a", text="Half a", more=True)
    client.send("append", id="a", text=text)
    assert client.until("done", id="a")["error"]["code"] == code
    assert still_speaks(client)


def test_text_after_the_end_is_not_lost_silently(client):
    client.send("speak", id="a", text=words(60))
    client.send("append", id="a", text="more")
    assert "after the end" in client.until("done")["error"]["message"]


def test_the_sessions_queue_has_a_limit(make_rig):
    client = make_rig(limits={"max_queued_utterances": 2}).connect()
    for id_ in "abc":
        client.send("speak", id=id_, text="", more=True)
    done = client.until("done")
    assert (done["id"], done["error"]["code"]) == ("c", "rate_limited")


def test_text_that_never_comes_times_out_and_the_next_is_spoken(rig, client):
    client.send("speak", id="a", text="1! 2", more=True)
    assert still_speaks(client)
    assert client.events("done")[0]["error"]["code"] == "timeout"
    assert levels(client.audio("a")) == [1]
    assert rig.clock.time_s == pytest.approx(0.02 + 60 + 0.02)


def test_a_full_server_refuses_after_the_queue_timeout(make_rig):
    rig = make_rig(slots=1)
    first, second = rig.connect(), rig.connect()
    first.send("speak", text="1 " * 140)  # One long sentence, since a slot may change hands between two.
    first.until("audio")
    second.send("speak", text="1")
    assert second.until("done")["error"]["code"] == "overloaded"
    assert rig.clock.time_s == pytest.approx(0.02 + 3)
    first.send("cancel")
    assert rig.is_idle()
    assert still_speaks(second)
