"""What a listener has heard, on a clock that the test sets."""

from pytest import approx, raises

from voxwire.base.errors import RequestError
from voxwire.session.playout import Playhead, Playout


def test_audio_in_a_clients_buffer_is_heard_after_its_wait_of_50_ms():
    playout, playhead = Playout(is_paced=False), Playhead()
    playout.send(playhead, 1.0, now_s=10.0)
    assert [playout.unplayed_s(playhead, now_s) for now_s in (10.0, 10.05, 10.3, 12.0)] == approx([1.0, 1.0, 0.75, 0.0])


def test_the_first_interruption_settles_how_much_was_heard():
    playout, playhead = Playout(is_paced=False), Playhead()
    playout.send(playhead, 1.0, now_s=10.0)
    playout.stop(playhead, now_s=10.3)
    playout.stop(playhead, now_s=10.9)
    assert playhead.stopped_at_s == approx(0.25)


def test_audio_that_comes_after_the_last_has_played_follows_a_gap():
    playout, playhead = Playout(is_paced=False), Playhead()
    playout.send(playhead, 0.2, now_s=0.0)
    assert not playout.send(playhead, 0.4, now_s=0.24)
    assert playout.send(playhead, 0.6, now_s=0.46)
    assert playhead.plays_until_s == approx(0.71)


def test_a_later_utterance_moves_up_behind_one_that_is_stopped():
    playout, first, second = Playout(is_paced=False), Playhead(), Playhead()
    playout.send(first, 2.0, now_s=0.0)
    playout.send(second, 1.0, now_s=0.1)
    assert second.plays_until_s == approx(3.05)
    playout.stop(first, now_s=0.55)
    assert playout.close_up([first, second], now_s=0.55) == approx(1.0)
    assert (first.stopped_at_s, second.plays_until_s, playout.clock.dry_at_s) == approx((0.5, 1.55, 1.55))


def test_what_has_left_on_a_track_counts_as_heard():
    playout, playhead = Playout(is_paced=True), Playhead()
    playout.send(playhead, 0.02, now_s=0.0)
    playout.stop(playhead, now_s=0.0)
    assert playhead.stopped_at_s == 0.02


def test_a_track_that_had_no_frame_resumes_after_a_gap_whatever_the_clock_says():
    playout, playhead = Playout(is_paced=True), Playhead()
    assert [playout.resume(playhead), playout.resume(playhead)] == [True, False]
    playout.send(playhead, 0.02, now_s=0.0)
    playout.pause()
    assert playout.resume(playhead)
    assert playout.send(playhead, 0.04, now_s=0.04)
    assert not playout.send(playhead, 0.06, now_s=0.06)


def test_a_track_has_no_players_wait_to_set():
    with raises(RequestError, match="only for a WebSocket"):
        Playout(is_paced=True).set_wait(0.0)
