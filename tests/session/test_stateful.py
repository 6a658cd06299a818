"""Sessions and the real engine, under any order of messages, sounds in the microphone, steps, reads and time."""

import json
from collections import Counter

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import precondition, rule

from tests.decoding import decoded
from tests.session.machine import COUNTS, TEXTS, EngineMachine, assert_says
from tests.session.test_listening import WINDOW_S, AtOnce, Loudness, pcm
from voxwire.dialects.native import NativeConversation
from voxwire.session.voice_worker import VoiceWorker

pytestmark = pytest.mark.computing

CLIENTS, IDS = st.integers(0, 2), st.sampled_from("abcd")
OPTIONS = st.fixed_dictionaries(
    {}, optional={"more": st.booleans(), "live": st.booleans(), "marks": st.booleans(), "voice": st.just("other")}
)
FORMATS = st.sampled_from([{}] * 6 + [{"format": name, "sample_rate": 8000} for name in ("mp3", "opus")])
LISTENING = st.fixed_dictionaries(
    {"sample_rate": st.just(16000)},
    optional={
        "barge_in": st.sampled_from(["pause", "cancel", "off", "bad"]),
        "min_speech_ms": st.sampled_from([0, 500]),
    },
)


class Client:
    def __init__(self, rig, account):
        self.session = rig.session(account)
        self.conversation = NativeConversation(rig.service, self.session)
        self.texts, self.audio, self.is_open = {}, {}, {}
        self.dones, self.speaking, self.unanswered_cancels = Counter(), None, 0
        self.formats, self.is_talking, self.is_paused = {}, False, False

    def send(self, type_, **fields):
        self.conversation.receive(json.dumps({"type": type_, **fields}))

    def read(self, count):
        for _ in range(count):
            if (frame := self.conversation.take()) is None:
                return
            output = json.loads(frame) if isinstance(frame, str) else frame
            if isinstance(output, bytes):
                assert not self.is_paused
                self.audio[self.speaking].append(output)
            elif output["type"] == "start":
                assert self.speaking is None
                assert not self.dones[output["id"]]
                self.speaking, self.audio[output["id"]] = output["id"], []
                self.formats[output["id"]] = output["format"]
            elif output["type"] == "done":
                self._check(output)
            elif output["type"] == "cancelled":
                self.unanswered_cancels -= "cause" not in output
                self.is_paused &= "cause" not in output
                assert self.texts.get(output["id"], "").startswith(output["heard_text"] or "")
            elif output["type"] in ("speech_started", "speech_stopped"):
                assert self.is_talking == (output["type"] == "speech_stopped")
                self.is_talking = not self.is_talking
            elif output["type"] in ("paused", "resumed"):
                assert self.is_paused == (output["type"] == "resumed")
                self.is_paused = not self.is_paused

    def _check(self, done):
        self.dones[id_ := done["id"]] += 1
        assert self.dones[id_] == 1
        self.speaking = None if self.speaking == id_ else self.speaking
        packets, format_ = self.audio.get(id_, []), self.formats.get(id_, "s16le")
        if format_ == "s16le":
            assert_says(b"".join(packets), self.texts[id_], done["reason"] == "complete")
        elif done["reason"] == "complete":  # A codec loses the words' levels, but must keep their length.
            audio_ms = decoded(packets, format_, 8000).size / 8
            assert audio_ms == pytest.approx(done["audio_ms"], abs=1)
            assert audio_ms >= 160 * len(self.texts[id_].split())


class Sessions(EngineMachine):
    def __init__(self):
        super().__init__()
        self.rig.service.voice_worker = VoiceWorker(self.clock, AtOnce(), Loudness)
        self.clients = [self.connect(index) for index in range(3)]

    def connect(self, index):
        return Client(self.rig, self.accounts[index % 2])

    @rule(who=CLIENTS, id_=IDS, text=TEXTS, options=OPTIONS, format_=FORMATS, then_cancels=st.booleans())
    def speak(self, who, id_, text, options, format_, then_cancels):
        client = self.clients[who]
        if id_ not in client.texts:
            client.texts[id_], client.is_open[id_] = text, options.get("more", False)
        client.unanswered_cancels += (at_once := then_cancels and not text)
        client.send("speak", id=id_, text=text, **options, **format_)
        if at_once:
            client.send("cancel")

    @rule(who=CLIENTS, id_=IDS, text=TEXTS)
    def append(self, who, id_, text):
        client = self.clients[who]
        if client.is_open.get(id_):
            client.texts[id_] += text
        client.send("append", id=id_, text=text)

    @rule(who=CLIENTS, id_=IDS, type_=st.sampled_from(["flush", "end"]))
    def flush(self, who, id_, type_):
        self.clients[who].is_open[id_] = self.clients[who].is_open.get(id_) and type_ == "flush"
        self.clients[who].send(type_, id=id_)

    @rule(who=CLIENTS, id_=IDS | st.none())
    def cancel(self, who, id_):
        client = self.clients[who]
        client.unanswered_cancels += id_ is None or id_ in client.texts
        client.send("cancel", id=id_)

    @rule(who=CLIENTS, options=st.none() | LISTENING, windows=st.sampled_from([2, 20, 200]), is_voice=st.booleans())
    def talk(self, who, options, windows, is_voice):
        """Without `listen`, the audio is refused. So are 200 windows, which are too far ahead of real time."""
        if options:
            self.clients[who].send("listen", **options)
        self.clients[who].conversation.receive(pcm(windows * WINDOW_S, is_voice))

    @rule(who=CLIENTS, id_=IDS, steps=st.sampled_from([2, 10]))
    def cough_during_speech(self, who, id_, steps):
        self.speak(who, id_, "7 8. " * 5, {}, {}, then_cancels=False)
        self.run(steps, 0)
        self.read(who, 3)
        self.talk(who, {"sample_rate": 16000, "barge_in": "pause"}, 2, is_voice=True)
        self.run(steps, 0)
        self.read(who, 1000)

    @precondition(lambda self: any(client.is_paused for client in self.clients))
    @rule(id_=IDS, played_ms=st.sampled_from([0, 200, 1e9]))
    def say_where_it_paused(self, id_, played_ms):
        next(client for client in self.clients if client.is_paused).send("played", id=id_, played_ms=played_ms)

    @rule(who=CLIENTS, count=COUNTS)
    def read(self, who, count):
        self.clients[who].read(count)

    @precondition(lambda self: self.backend.streams)
    @rule(who=CLIENTS)
    def vanish(self, who):
        self.clients[who].session.close()
        self.clients[who] = self.connect(who)

    def everything_ends_by_itself(self):
        for who, client in enumerate(self.clients):
            for id_ in client.texts:
                self.flush(who, id_, "end")
        for _ in range(200):
            self.run(50, 5)
            for who in range(3):
                self.read(who, 10_000)
            if all(client.dones == Counter(client.texts.keys()) for client in self.clients):
                break
        self.run(1, 0)
        for client in self.clients:
            assert (client.dones, client.unanswered_cancels) == (Counter(client.texts.keys()), 0)
            client.read(10_000)
            assert (client.is_talking, client.is_paused) == (False, False)
        assert self.rig.is_idle()
        self.accounts[0].streams.check()
        for client in self.clients:
            client.session.close()
        assert not self.rig.service.voice_worker.streams


TestSessions = Sessions.TestCase
TestSessions.settings = settings(max_examples=60, stateful_step_count=40)
