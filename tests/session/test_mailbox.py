import asyncio
import threading

import numpy as np

from tests.doubles import levels
from voxwire.audio.pcm import STREAMS_AT_ONCE
from voxwire.base.clock import Clock
from voxwire.base.errors import RequestError
from voxwire.session import mailbox
from voxwire.session.mailbox import Mailbox
from voxwire.session.outbox import Outbox

FAILURE = RequestError("internal", "a report that needs no audio")


class Recipient:
    def __init__(self):
        self.ids = []

    def unfinished(self, id_):
        return id_

    def on_report(self, id_, report):
        self.ids.append(id_)


async def test_a_steps_reports_wake_the_loop_once_and_keep_their_order(monkeypatch):
    wakes, call_soon = [], Clock.call_soon
    monkeypatch.setattr(Clock, "call_soon", lambda *arguments: wakes.append(call_soon(*arguments)))
    box, recipient, ids = Mailbox(Clock()), Recipient(), [str(number) for number in range(128)]
    for id_ in ids:
        box.post(recipient, id_, FAILURE)
    await asyncio.sleep(0)
    assert (len(wakes), recipient.ids) == (1, ids)


async def test_the_engine_waits_for_a_loop_that_has_fallen_behind(monkeypatch):
    monkeypatch.setattr(mailbox, "_MAX_WAIT_S", 30)
    box, recipient = Mailbox(Clock()), Recipient()
    engine = threading.Thread(target=lambda: [box.post(recipient, str(number), FAILURE) for number in range(1000)])
    engine.start()
    engine.join(0.1)  # The loop stands still meanwhile.
    assert engine.is_alive()
    await asyncio.to_thread(engine.join)
    assert len(recipient.ids) == 1000


def test_listeners_who_share_steps_each_get_their_own_audio_at_their_own_rate(make_rig):
    rig = make_rig(marks={"source": "estimate"})
    rates, texts = [48000, 16000] * 10, [[number + 10 * word for word in range(1, 6)] for number in range(20)]
    for number, (rate, said) in enumerate(zip(rates, texts, strict=True)):
        rig.connect().send("speak", id="a", text=" ".join(map(str, said)), sample_rate=rate, marks=number % 3 == 0)
    rig.run_until(1)
    for client, rate, said in zip(rig.clients, rates, texts, strict=True):
        assert levels(np.frombuffer(client.audio("a"), "<i2").repeat(48000 // rate).tobytes()) == said
    assert max(len(texts) for kind, texts in rig.backend.batches[-12:] if kind == "patch") > STREAMS_AT_ONCE


def test_audio_that_cannot_be_converted_ends_its_utterance_and_not_the_session(client, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Outbox, "add_all", lambda *_: 1 / 0)
        client.send("speak", text="10 20")
        assert client.until("done")["error"]["code"] == "internal"
    client.send("speak", text="10 20")
    assert client.until("done")["reason"] == "complete"
