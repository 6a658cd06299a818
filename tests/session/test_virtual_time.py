"""A session's timers and clocks, to the millisecond."""

import pytest

from tests.doubles import levels
from voxwire.access.accounts import Account
from voxwire.config import KeyLimits
from voxwire.session.commands import Append, Cancel, End, Recite
from voxwire.session.events import Done, NextSentence, Recited

pytestmark = pytest.mark.computing


def test_the_first_packet_takes_two_steps(client):
    client.say("10 20 30")
    (start,), (done,) = client.events("start"), client.events("done")
    assert (start["id"], start["sample_rate"], start["format"]) == ("a", 48000, "s16le")
    assert (done["reason"], done["audio_ms"]) == ("complete", 480)
    assert (done["timing"]["first_packet_ms"], done["timing"]["underruns"]) == (20, 0)


@pytest.mark.parametrize(
    ("at_s", "played_ms", "heard"), [(0.2, 130, ""), (0.24, 170, "10"), (0.4, 330, "10 20"), (9, 480, "10 20 30")]
)
def test_an_interruption_says_what_had_been_heard(rig, client, at_s, played_ms, heard):
    """The first packet leaves at 20 ms, and the client waits 50 ms more before it plays."""
    client.say("10 20 30")
    rig.run_until(at_s)
    client.send("cancel", id="a")
    assert client.receive() == {"type": "cancelled", "id": "a", "played_ms": played_ms, "heard_text": heard}


@pytest.mark.parametrize(("wait_ms", "played_ms", "due_s"), [(0, 180, 0.45), (50, 130, 0.5), (120, 60, 0.5)])
def test_a_players_own_wait_moves_what_was_heard_and_never_puts_off_a_deadline(rig, client, wait_ms, played_ms, due_s):
    """480 ms of audio begin to leave at 20 ms."""
    client.send("playback", wait_ms=wait_ms)
    client.say("10 20 30")
    assert client.session._deadline_clock.dry_at_s == pytest.approx(due_s)
    rig.run_until(0.2)
    client.send("cancel", id="a")
    assert client.receive()["played_ms"] == played_ms


def test_stalled_text_is_spoken_after_half_a_second(rig, client):
    client.send("speak", id="a", text="10 ", more=True)
    rig.run_until(0.3)
    client.send("append", id="a", text="20 ")
    rig.run_until(0.799)
    assert client.log == []
    rig.run_until(0.801)
    assert (levels(client.audio("a")), client.events("done")) == ([10, 20], [])


def test_an_utterance_fails_once_no_text_has_come_for_a_minute(rig, client):
    client.send("speak", id="a", text="", more=True)
    rig.run_until(59.999)
    assert client.log == []
    rig.run_until(60.001)
    assert [(event["type"], event["error"]["code"]) for event in client.log] == [("done", "timeout")]


def test_a_session_is_idle_from_when_its_audio_has_played(rig, client):
    client.say("10 20 30")
    rig.run_until(600.549)
    assert client.session.lifetime.ended_by is None
    rig.run_until(600.551)
    assert client.session.lifetime.ended_by.code == "timeout"


class Reciter:
    """Reads a session's typed events, and keeps those that mark sentences and passages."""

    def __init__(self, rig, **limits):
        self.session, self.heard = rig.session(Account("key", KeyLimits(**limits))), []
        rig.clients.append(self)

    def recite(self, id_, text, ends=True):
        for command in [Recite(id=id_), Append(id=id_, text=text)] + [End(id=id_)] * ends:
            self.session.submit(command)

    def read(self):
        while (event := self.session.take()) is not None:
            match event:
                case NextSentence():
                    self.heard.append(event.text)
                case Done():
                    self.heard.append(event.error.code if event.error else event.reason)
                case Recited():
                    self.heard.append(event)


def test_a_passage_stalls_as_an_utterance_does_and_never_times_out(rig):
    (reciter := Reciter(rig)).recite("p", "10 20 3", ends=False)
    rig.run_until(0.499)
    assert reciter.heard == []
    rig.run_until(0.501)
    assert reciter.heard == ["10 20", "complete"]
    rig.run_until(500)
    reciter.session.submit(End(id="p"))
    rig.run_until(501)
    assert reciter.heard[2:] == ["3", "complete", Recited("p", 2)]


@pytest.mark.parametrize("limits", [{"requests_per_minute": 1}, {"characters_per_minute": 3}])
def test_a_passage_is_one_request_and_is_not_cut_short_by_a_quota(rig, limits):
    reciter = Reciter(rig, **limits)
    reciter.recite("p", "10! 20!")
    reciter.recite("q", "30!")
    rig.run_until(1)
    assert reciter.heard == [
        *("10!", "complete", "20!", "complete", Recited("p", 2)),
        *("30!", "rate_limited", Recited("q", 1)),
    ]


def test_a_cancel_drops_the_rest_of_a_passage(rig):
    (reciter := Reciter(rig)).recite("p", "10! 20!")
    reciter.read()
    reciter.session.submit(Cancel())
    rig.run_until(1)
    assert (reciter.heard, rig.is_idle()) == (["10!", "cancelled", Recited("p", 1)], True)


def test_too_many_waiting_passages_hold_the_client_back(make_rig):
    reciter = Reciter(rig := make_rig(limits={"max_queued_utterances": 1}))
    reciter.recite("p", "10")
    assert reciter.session.has_room
    reciter.recite("q", "20", ends=False)
    assert not reciter.session.has_room
    rig.run_until(0.1)
    assert reciter.session.has_room
