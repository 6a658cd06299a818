"""What the stateful tests share: the real engine with two slots, and a rule that lets it work and lets time pass."""

import logging
import tempfile

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from tests.doubles import levels
from tests.session.rig import Rig
from voxwire.access.accounts import Account
from voxwire.config import KeyLimits

TEXTS = st.lists(st.sampled_from(["1 ", "2 ", "3. ", "4! ", "CRASH ", "NAN ", " "]), max_size=5).map("".join)
TEXTS |= st.just("5 6. " * 30)  # Its audio is more than an outbox holds.
COUNTS = st.sampled_from([1, 3, 1000])
MAX_TEXT_CHARS, MAX_MESSAGE_BYTES = 200, 1024
TIMEOUTS = {"text_timeout_s": 1e9, "idle_timeout_s": 1e9}
SETTINGS = {
    "text": {"normalize": False, "sentence_pause_ms": 0, "stall_ms": 1e9},
    "limits": {
        "max_queued_utterances": 3,
        "max_text_chars": MAX_TEXT_CHARS,
        "max_message_bytes": MAX_MESSAGE_BYTES,
        **TIMEOUTS,
    },
    "engine": {"trim_silence": False, "max_waiting": 2, "max_lead_s": 2.0},
    "cache": {"max_mb": 1},
}


def assert_says(pcm, text, is_whole):
    """The audio is the text's words in order, from the first. Unless `is_whole`, it may stop early."""
    expected = [int(word) if word.isdecimal() else word for word in (each.strip(".!") for each in text.split())]
    heard = levels(pcm)
    assert heard == (expected if is_whole else expected[: len(heard)])


class EngineMachine(RuleBasedStateMachine):
    """A subclass adds the clients, and `everything_ends_by_itself`."""

    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.rig = Rig(self.folder.name, slots=2, unit_s=0.04, keys=2, **SETTINGS)
        self.clock, self.engine, self.backend = self.rig.clock, self.rig.engine, self.rig.backend
        self.accounts = [Account("one", KeyLimits(max_streams=1)), Account("two", KeyLimits())]
        logging.disable(logging.CRITICAL)

    def settle(self):
        self.clock.run_due()

    @invariant()
    def no_callback_raises(self):
        self.settle()

    @rule(steps=st.sampled_from([1, 2, 10, 150]), then_s=st.sampled_from([0, 0.1, 4, 40]))
    def run(self, steps, then_s):
        for _ in range(steps):
            self.settle()
            if min(self.engine.run_once(), self.clock.next_due_s()) > self.clock.time_s:
                break
        self.clock.spend(then_s)

    def teardown(self):
        try:
            self.everything_ends_by_itself()
            self.run(1, 0)
            assert self.rig.is_idle()
            self.accounts[0].streams.check()
        finally:
            logging.disable(logging.NOTSET)
            self.folder.cleanup()
