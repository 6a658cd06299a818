"""How much a flood slows others is measured by tools/measure/flood.py. Here: that it is held back, and not harmed."""

import asyncio
import json
import threading
import time

import pytest
from websockets.frames import Frame, Opcode

from tests.doubles import levels
from tests.serving import wire
from voxwire.base.throttle import Throttle
from voxwire.engine.core import Engine


@pytest.fixture
def overdrafts_s(monkeypatch):
    """The server acts as if always busy, and its callers have no savings."""
    overdrafts_s = []

    def repay(_, overdraft_s, now_s):
        overdrafts_s.append(overdraft_s)
        return now_s + overdraft_s

    monkeypatch.setattr(Throttle, "repay", repay)
    monkeypatch.setattr("voxwire.base.throttle._SAVINGS_S", 0.0)
    return overdrafts_s


def frames(*messages):
    return b"".join(Frame(Opcode.TEXT, json.dumps(message).encode()).serialize(mask=True) for message in messages)


async def test_text_that_is_held_back_is_still_spoken_whole_and_in_order(overdrafts_s, url):
    numbers = [10 + index % 80 for index in range(300)]
    text = "".join(f"{number}{' ' * 8 if index % 10 else '! '}" for index, number in enumerate(numbers))
    appends = [{"type": "append", "id": "a", "text": character} for character in text]
    speak = {"type": "speak", "id": "a", "text": "", "more": True, "live": False}
    async with wire(url) as client:
        client.socket.transport.write(frames(speak, *appends, {"type": "end", "id": "a"}))
        assert (await client.until("done"))["reason"] == "complete"
    assert levels(client.audio("a")) == numbers
    assert len(overdrafts_s) > len(text)


@pytest.mark.parametrize("kind", ["messages", "pings", "text"])
async def test_an_overdrawn_caller_waits_and_another_does_not(kind, url, monkeypatch):
    overdrawn = asyncio.Event()
    monkeypatch.setattr(Throttle, "repay", lambda _, __, now_s: overdrawn.set() or now_s + 2)
    monkeypatch.setattr("voxwire.base.throttle._SAVINGS_S", 0.02)
    flood = {
        "messages": frames({"type": "cancel"}) * 20_000,
        "pings": Frame(Opcode.PING, b"").serialize(mask=True) * 50_000,
        "text": frames({"type": "speak", "text": "😀 " * 50_000, "normalize": True}),
    }[kind]
    async with wire(url, max_queue=None) as flooder, wire(url) as other:
        flooder.socket.transport.write(flood + frames({"type": "speak", "id": "last", "text": "1"}))
        await asyncio.wait_for(overdrawn.wait(), 30)
        await other.send("speak", text="20 30")
        assert (await other.until("done"))["reason"] == "complete"
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(flooder.until("done", id="last"), 0.3)
        flooder.socket.transport.abort()


async def test_starting_and_cancelling_over_and_over_does_not_keep_the_model_busy(url, backend, monkeypatch):
    may_step, started_s = threading.Event(), time.monotonic()
    backend.opened.clear()
    backend._spend = lambda _: may_step.wait()  # So each is cancelled before its first audio, on any machine.
    monkeypatch.setattr(Engine, "is_working", True)
    async with wire(url) as client:
        for _ in range(40):
            may_step.clear()
            await client.send("speak", text="10")
            await asyncio.sleep(0.005)
            await client.send("cancel")
            await client.until("cancelled")
            may_step.set()
        # Each false start is paid for with most of a second, which a slow machine spends here anyway.
        assert len(backend.opened) < 5 + 1.2 * (time.monotonic() - started_s)
        await client.send("speak", id="last", text="20")
        assert (await client.until("done", id="last"))["reason"] == "complete"
