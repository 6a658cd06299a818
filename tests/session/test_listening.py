"""Interrupting by voice, on the virtual clock. The detector is a double, for which anything loud is a voice."""

import itertools
import json
from concurrent.futures import Executor

import numpy as np
import pytest
from pytest import approx

from tests.decoding import decoded, sounds_ms
from tests.doubles import levels, words
from tests.session.rig import STEP_S, Rig, VirtualClient, VirtualSession
from voxwire.access.accounts import Account, Caller
from voxwire.base.errors import RequestError
from voxwire.config import KeyLimits
from voxwire.dialects.native import NativeConversation
from voxwire.session.voice_worker import VoiceWorker

WINDOW_S = 0.032
COUNT = "10 20 30 40 50 60 70 80 90."  # Each word lasts 160 ms, at its own level.
INTERRUPTIONS = ("speech_started", "speech_stopped", "paused", "resumed", "cancelled")


class AtOnce(Executor):
    def submit(self, work, *arguments):
        work(*arguments)


class Loudness:
    def __init__(self):
        self.batches, self.windows, self.chance = [], [], 1.0

    def judge(self, windows, memories):
        self.batches.append(len(windows))
        self.windows += list(windows[:, 64:])
        return [self.chance * (np.abs(window[64:]).mean() > 0.1) for window in windows], memories


def pcm(seconds, is_voice=False, rate=16000):
    return np.full(round(seconds * rate), 16000 * is_voice, "<i2").tobytes()


class User(VirtualClient):
    """Its microphone sends one window at a time, as each has been recorded."""

    def __init__(self, rig, **options):
        super().__init__(rig)
        rig.clients.append(self)
        self._due_s = rig.clock.time_s
        self.open(options)

    def open(self, options):
        self.send("listen", **{"sample_rate": 16000} | options)

    def send_audio(self, frame):
        self.conversation.receive(frame)

    def wait(self, seconds):
        """A step of the engine may overrun the time, but that does not add up."""
        self._due_s = max(self._due_s, self.rig.clock.time_s - STEP_S) + seconds
        self.rig.run_until(self._due_s, lambda: self.rig.clock.time_s >= self._due_s)

    def talk(self, windows, is_voice=True):
        for _ in range(windows):
            self.wait(WINDOW_S)
            self.send_audio(pcm(WINDOW_S, is_voice))
        self.wait(0)

    def hush(self, windows):
        self.talk(windows, is_voice=False)

    def cough(self):
        """Two windows of voice, and just enough silence to end it."""
        self.talk(2)
        self.hush(16)

    def story(self, *types):
        return [
            item["type"] for item in self.log if isinstance(item, dict) and item["type"] in (types or INTERRUPTIONS)
        ]

    def last(self, type_):
        return {name: value for name, value in self.events(type_)[-1].items() if name != "type"}


class CallUser(User):
    """Its track takes a frame every 20 ms."""

    def open(self, options):
        self.session.close()
        self.session = VirtualSession(self.rig.service, Caller(Account("key", KeyLimits()), "request", "webrtc"), True)
        self.conversation, self.forwarded = NativeConversation(self.rig.service, self.session), []
        self.session.hearing.open_track(16000, self.forwarded.append)
        self.send("listen", **options)
        self._tick()

    def _tick(self):
        while isinstance(frame := self.conversation.take(20), str):
            self.log.append(json.loads(frame))
        self.log += [frame] if frame else []
        self.rig.clock.call_later(0.02, self._tick)

    def read(self):
        while reply := self.conversation.take_reply():
            self.log.append(json.loads(reply))

    def send_audio(self, frame):
        self.session.hearing.hear(frame)


def rig_with(detector, folder, **settings):
    rig = Rig(folder, **settings)
    rig.service.voice_worker = VoiceWorker(rig.clock, AtOnce(), lambda: detector)
    return rig


@pytest.fixture
def detector():
    return Loudness()


@pytest.fixture
def rig(detector, tmp_path):
    return rig_with(detector, tmp_path)


@pytest.fixture
def user(rig):
    return User(rig)


def counting(user, windows=14, **options):
    """Audio leaves at 20 ms and plays from 70 ms, so a voice in window 15 meets it at 410 ms, in the third word."""
    user.send("speak", id="a", text=COUNT, **options)
    user.hush(windows)
    return user


def test_speech_is_timed_on_the_microphones_clock_and_short_gaps_do_not_end_it(user):
    user.wait(7)
    user.hush(10), user.talk(5), user.hush(15), user.talk(3), user.hush(15)
    assert user.story() == ["speech_started"]
    user.hush(1)
    assert user.last("speech_started") == {"at_ms": 320}
    assert user.last("speech_stopped") == {"at_ms": 33 * 32, "speech_ms": 8 * 32}


def test_a_short_sound_pauses_at_once_and_the_word_is_resumed(user):
    counting(user, marks=True).talk(1)
    assert user.last("paused") == {"id": "a", "played_ms": 410}
    user.talk(14), user.hush(16)
    assert user.story() == ["speech_started", "paused", "speech_stopped", "resumed"]
    assert user.last("resumed") == {"id": "a", "audio_ms": 320}
    assert levels(user.audio("a")) == [10, 20, 30, 40, 50, 60, 70, 80, 90]
    assert [word["start_ms"] for marks in user.events("marks") for word in marks["words"]] == [*range(0, 1440, 160)]
    user.wait(0.2)
    user.send("cancel")
    assert user.until("cancelled") == {"type": "cancelled", "id": "a", "played_ms": 520, "heard_text": "10 20 30"}


def test_long_speech_cancels_with_what_was_heard_before_the_pause(user):
    counting(user).talk(1)
    user.send("speak", id="b", text=words(60))
    user.talk(14)
    assert not user.events("cancelled")
    user.talk(1)
    assert user.last("cancelled") == {"id": "a", "played_ms": 410, "heard_text": "10 20", "cause": "speech"}
    user.talk(30), user.hush(16)
    assert user.story(*INTERRUPTIONS, "done")[1:] == ["speech_started", "paused", "done", "cancelled", "speech_stopped"]
    assert user.rig.is_idle()
    assert levels(user.say("33.", "c")) == [33]


@pytest.mark.parametrize(("sure_windows", "windows"), [(8, 16), (7, 47)])
def test_a_sound_that_may_be_a_cough_must_last_three_times_as_long_to_cancel(detector, user, sure_windows, windows):
    counting(user).talk(sure_windows)
    detector.chance = 0.98
    user.talk(windows - sure_windows - 1)
    assert user.story() == ["speech_started", "paused"]
    user.talk(1)
    assert user.last("cancelled")["heard_text"] == "10 20"


@pytest.mark.parametrize(("format_", "rate"), [("opus", 48000), ("ogg_opus", 48000), ("mp3", 24000), ("mulaw", 8000)])
@pytest.mark.parametrize("marks", [False, True])
def test_the_word_is_resumed_where_it_begins_in_the_decoded_audio(user, format_, rate, marks):
    user.send("speak", id="a", text=f"10 10 60 10 {words(2)}", format=format_, sample_rate=rate, marks=marks)
    user.hush(14), user.cough(), user.hush(1)
    samples = decoded([item for item in user.log if isinstance(item, bytes)], format_, rate)
    assert user.last("resumed")["audio_ms"] == approx(sounds_ms(samples, rate)[0][0], abs=2)
    user.talk(16)
    assert user.last("cancelled")["heard_text"] == "10 10"


def test_the_word_is_found_at_another_speed(user):
    counting(user, speed=2).cough()
    assert user.last("resumed")["audio_ms"] == user.last("paused")["played_ms"] // 80 * 80 > 0


@pytest.mark.parametrize(
    ("options", "story", "played_ms"),
    [
        ({"barge_in": "off"}, ["speech_started"], None),
        ({"barge_in": "cancel"}, ["speech_started", "cancelled"], 410 + 15 * 32),
        ({"barge_in": "cancel", "min_speech_ms": 0}, ["speech_started", "cancelled"], 410),
        ({"min_speech_ms": 700}, ["speech_started", "paused"], None),
    ],
)
def test_the_options_choose_what_speech_does(rig, options, story, played_ms):
    user = counting(User(rig, **options))
    user.talk(20)
    assert user.story() == story
    assert [event["played_ms"] for event in user.events("cancelled")] == [played_ms] * bool(played_ms)


def test_speech_after_the_audio_has_played_interrupts_nothing(user):
    counting(user, windows=50).talk(30)
    assert user.story() == ["speech_started"]


def test_the_players_own_position_is_believed_even_in_an_earlier_utterance(user):
    user.send("speak", id="a", text="10 20.")
    user.send("speak", id="b", text=COUNT)
    user.send("played", id="a", played_ms=0)  # It is not paused.
    user.hush(14), user.talk(1)
    assert user.last("paused") == {"id": "b", "played_ms": 90}
    user.send("played", id="a", played_ms=200)
    user.hush(16)
    assert user.last("resumed") == {"id": "a", "audio_ms": 160}
    user.hush(14), user.talk(1)
    assert user.last("paused") == {"id": "b", "played_ms": 320}
    user.send("played", id="b", played_ms=1e9)
    user.send("played", id="b", played_ms=170)
    user.talk(15)
    assert user.last("cancelled") == {"id": "b", "played_ms": 170, "heard_text": "10", "cause": "speech"}


@pytest.mark.parametrize(("windows", "reason"), [(1, "complete"), (20, "cancelled")])
def test_a_speak_during_a_pause_waits_and_shares_its_end(user, windows, reason):
    counting(user).talk(1)
    seen = len(user.log)
    user.send("speak", id="b", text="33.")
    user.talk(windows), user.hush(15)
    assert not any(isinstance(item, bytes) or item["type"] == "start" for item in user.log[seen:])
    user.hush(1)
    assert user.last("done")["reason"] == reason
    assert levels(user.audio("b")) == [33] * (reason == "complete")


def test_a_speak_while_the_user_talks_is_held_and_only_later_speech_counts(user):
    user.talk(40)
    user.send("speak", id="a", text="33.")
    user.talk(10)
    assert user.last("paused") == {"id": None, "played_ms": None}
    assert not user.events("start")
    user.hush(16)
    assert user.last("resumed") == {"id": None, "audio_ms": None}
    assert levels(user.audio("a")) == [33]


def test_a_cancel_during_a_pause_is_answered_and_the_pause_still_ends(user):
    counting(user).talk(2), user.hush(5)
    user.send("cancel")
    user.hush(11)
    assert user.last("cancelled") == {"id": "a", "played_ms": 410, "heard_text": "10 20"}
    assert user.last("resumed") == {"id": None, "audio_ms": None}
    assert not user.session.is_heard


def test_a_microphone_that_stops_sending_does_not_leave_the_speech_paused(user):
    counting(user).talk(3)
    user.wait(0.99)
    assert user.story()[-1] == "paused"
    user.wait(0.02)
    assert user.last("speech_stopped") == {"at_ms": 17 * 32, "speech_ms": 96}
    assert user.last("resumed") == {"id": "a", "audio_ms": 320}


def test_sounds_that_keep_a_pause_going_end_as_an_interruption(rig):
    user = counting(User(rig, silence_ms=5000))
    for _ in range(4):
        user.talk(1), user.hush(125)
    assert user.story() == ["speech_started", "paused", "cancelled"]


def test_an_echo_or_a_fit_of_coughing_cannot_hold_the_speech_on_one_word(user):
    counting(user).send("speak", id="b", text=words(20))
    for _ in range(6):
        user.cough()
    assert user.story("paused", "resumed", "cancelled") == ["paused", "resumed"] * 3
    user.hush(40), user.cough()
    assert len(user.events("paused")) == 4


def test_the_engine_spends_nothing_on_a_paused_listener_and_is_in_time_afterwards(detector, tmp_path):
    rig = rig_with(detector, tmp_path, engine={"max_lead_s": 1, "read_timeout_s": 1})
    user = User(rig, silence_ms=5000)
    user.send("speak", id="a", text=words(10))
    user.hush(30), user.talk(1), user.hush(30)
    steps = len(rig.backend.batches)
    user.hush(120)
    assert len(rig.backend.batches) <= steps + 3
    done = user.until("done")
    assert (done["reason"], done["timing"]["underruns"], len(user.events("resumed"))) == ("complete", 0, 1)


def test_a_shutdown_waits_for_paused_speech(user):
    counting(user, windows=40).talk(1)
    user.rig.service.registry.closing = RequestError("overloaded", "stopping")
    user.session.refresh()
    user.talk(10), user.hush(16)
    assert user.events("resumed")
    assert not user.session.lifetime.ended_by
    user.wait(1)
    assert user.session.lifetime.ended_by


def test_a_call_fades_out_and_then_repeats_the_word_with_no_underrun(rig, detector, tmp_path):
    user = counting(CallUser(rig), marks=True, face={})
    user.talk(1)
    before = user.audio("a")
    played_ms = user.last("paused")["played_ms"]
    assert len(before) == played_ms * 96
    user.talk(3), user.hush(15)
    fade = np.frombuffer(user.audio("a")[len(before) :], "<i2")
    assert (fade.size, fade[0], fade[-1]) == (480, approx(0.3 * 32767, abs=1), 0)
    done = user.hush(1) or user.until("done")
    again = user.audio("a")[len(before) + 960 :]
    assert levels(again) == [30, 40, 50, 60, 70, 80, 90]
    assert np.abs(np.diff(np.frombuffer(again[:960], "<i2"), prepend=0)).max() < 100
    assert [event["audio_ms"] for event in user.events("playing")] == [0, user.last("resumed")["audio_ms"]] == [0, 320]
    assert (done["audio_ms"], done["timing"]["underruns"]) == (1440, 0)
    undisturbed = counting(CallUser(rig_with(detector, tmp_path)), marks=True, face={})
    undisturbed.until("done")

    def tracks(user):
        marks = user.events("marks")
        frames = [row for each in marks for row in each.get("frames", {}).get("values", [])]
        return frames, [value for each in marks for value in each["levels"]["values"]]

    assert tracks(user) == tracks(undisturbed)


def test_a_call_cancels_with_what_left_on_the_track(rig):
    user = counting(CallUser(rig))
    user.talk(16)
    played_ms = user.last("paused")["played_ms"]
    assert user.last("cancelled") == {"id": "a", "played_ms": played_ms, "heard_text": "10 20", "cause": "speech"}
    assert len(user.audio("a")) == (played_ms + 10) * 96


def test_forwarding_begins_where_listening_says(rig):
    user = CallUser(rig)
    user.hush(10)
    user.send("listen", forward=True)
    user.talk(2)
    user.send("listen", forward=False)
    user.talk(2)
    assert user.events("listening")[1]["at_ms"] == 320
    assert b"".join(user.forwarded) == pcm(2 * WINDOW_S, True)


def test_listening_again_keeps_the_other_options_and_the_clock(rig):
    user = User(rig, silence_ms=200)
    user.hush(10)
    user.send("listen", sample_rate=48000, barge_in="cancel")
    user.send_audio(pcm(0.32, rate=48000) + pcm(0.1, True, 48000))
    user.wait(0)
    expected = {"barge_in": "cancel", "min_speech_ms": 500, "silence_ms": 200, "forward": False, "at_ms": 320}
    assert user.last("listening") == {"sample_rate": 48000} | expected
    assert user.last("speech_started") == {"at_ms": 640}
    assert len(rig.service.voice_worker.streams) == 1
    user.session.close()
    assert not rig.service.voice_worker.streams


def test_turning_barge_in_off_ends_a_pause(user):
    counting(user).talk(1)
    user.send("listen", barge_in="off")
    user.talk(30)
    assert user.story() == ["speech_started", "paused", "resumed"]


@pytest.mark.parametrize(
    ("kind", "options", "code", "cause"),
    [
        (User, {"sample_rate": None}, "invalid_request", "sample_rate is required"),
        (User, {"sample_rate": 12345}, "invalid_request", "should be one of 8000"),
        (User, {"barge_in": "stop"}, "invalid_request", "'off', 'cancel' or 'pause'"),
        (User, {"silence_ms": 0}, "invalid_request", "silence_ms"),
        (User, {"forward": True}, "unsupported", "only a WebRTC call"),
        (CallUser, {"sample_rate": 16000}, "unsupported", "no option sample_rate"),
    ],
)
def test_a_refused_listen_says_why_and_allows_no_frames(rig, kind, options, code, cause):
    user = kind(rig, **options)
    user.conversation.receive(pcm(0.02))
    user.wait(0)
    refusal, frame = user.events("error")
    assert (refusal["code"], refusal["about"], frame["about"]) == (code, "listen", "microphone")
    assert cause in refusal["message"]


@pytest.mark.parametrize("rate", [8000, 16000, 44100, 48000])
def test_frames_of_any_length_give_the_same_windows(detector, rig, rate):
    chance = np.random.default_rng(0)
    audio = chance.integers(-9000, 9000, rate, "<i2").tobytes()
    User(rig, sample_rate=rate).send_audio(audio)
    rig.run_until(1)
    whole, detector.windows = detector.windows[:30], []
    user, cuts = User(rig, sample_rate=rate), [0, 0, 1, *sorted(chance.integers(1, len(audio), 150)), len(audio)]
    for start, end in itertools.pairwise(cuts):
        user.send_audio(audio[start:end])
    rig.run_until(2)
    assert len(whole) == 30
    np.testing.assert_allclose(detector.windows[:30], whole, atol=1e-6)


def test_audio_far_ahead_of_real_time_is_dropped_with_one_error_and_still_counts(detector, user):
    for _ in range(4000):
        user.send_audio(pcm(0.02)[:321])
        user.rig.clock.run_due()
    assert len(detector.windows) * WINDOW_S == approx(5.25, abs=0.05)
    user.wait(1)
    user.talk(2)
    assert [(error["code"], error["about"]) for error in user.events("error")] == [("rate_limited", "microphone")]
    assert user.last("speech_started")["at_ms"] == approx(4000 * 321 / 32, abs=32)


def test_audio_that_the_detector_cannot_keep_up_with_is_dropped(rig):
    rig.service.voice_worker._thread.submit = lambda *_: None
    user = User(rig)
    user.hush(400)
    (stream,) = rig.service.voice_worker.streams
    assert len(stream.windows) * WINDOW_S <= 5
    assert [error["code"] for error in user.events("error")] == ["overloaded"]


@pytest.mark.parametrize(
    ("samples", "interval_s", "is_charged"), [(128, 128 / 48000, False), (1, 0, True), (9600, 0, True)]
)
def test_only_a_flood_is_charged_to_the_allowance(rig, samples, interval_s, is_charged):
    user, charges = User(rig, sample_rate=48000), []
    user.session.intake.spend = lambda cost_s, _: charges.append(cost_s)
    for _ in range(3000):
        user.send_audio(bytes(2 * samples))
        user.wait(interval_s)
    assert len(charges) > 2900 if is_charged else not charges


def test_many_microphones_share_a_batch_and_each_gets_its_own_verdict(detector, rig):
    users = [User(rig) for _ in range(10)]
    for number, user in enumerate(users):
        user.send_audio(pcm(WINDOW_S, is_voice=number == 3))
    users[5].session.close()
    rig.run_until(0.01)
    assert detector.batches == [9]
    assert [number for number, user in enumerate(users) if user.story()] == [3]


def test_a_failing_detector_is_reported_once_and_speech_goes_on(detector, user, caplog):
    counting(user).talk(1)
    detector.judge = None
    user.talk(40)
    assert [error["code"] for error in user.events("error")] == ["internal"]
    assert user.story()[-1] == "resumed"
    assert caplog.text.count("voice detection failed") == 1
