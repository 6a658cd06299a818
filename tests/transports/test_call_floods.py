"""A flood on a WebRTC call is held back like one on a WebSocket, and loses nothing."""

import asyncio
import contextlib
import json
from urllib.parse import urlsplit

import pytest

from tests.serving import eventually, wire
from voxwire.base.throttle import Allowance, Throttle
from voxwire.dialects.native import NativeConversation
from voxwire.tools.bench.call import calling
from voxwire.transports.webrtc import ice


@pytest.fixture
def may_go_on(monkeypatch):
    """While this is clear, every caller who has spent anything is overdrawn, and waits for it to be set."""
    may_go_on, overdrawn, spend = asyncio.Event(), set(), Allowance.spend
    may_go_on.set()

    def noting(allowance, *figures):
        overdrawn.update([] if may_go_on.is_set() else [allowance])
        spend(allowance, *figures)

    async def wait(allowance):
        if allowance in overdrawn:
            await may_go_on.wait()

    monkeypatch.setattr(Throttle, "repay", lambda _, __, now_s: now_s)
    monkeypatch.setattr(Allowance, "spend", noting)
    monkeypatch.setattr(Allowance, "wait", wait)
    yield may_go_on
    may_go_on.set()


@pytest.fixture
def received(monkeypatch):
    frames, receive = [], NativeConversation.receive
    monkeypatch.setattr(
        NativeConversation, "receive", lambda session, frame: frames.append(frame) or receive(session, frame)
    )
    return frames


@pytest.mark.parametrize("way", ["data channel", "control socket"])
async def test_an_overdrawn_caller_waits_and_then_is_heard_in_order(url, may_go_on, received, way):
    flood = [json.dumps({"type": "speak", "id": f"flood-{index}", "text": ""}) for index in range(50)]

    def arrived():
        return [frame for frame in received if "flood" in frame]

    async with calling(url) as call, contextlib.AsyncExitStack() as stack:
        if way == "control socket":
            control = await stack.enter_async_context(wire(url, f"{urlsplit(call.location).path}/stream"))
        may_go_on.clear()
        for frame in flood:
            await control.socket.send(frame) if way == "control socket" else call.channel.send(frame)
        async with wire(url) as other:
            await other.send("speak", text="20 30")
            assert (await other.until("done"))["reason"] == "complete"
            held_at = len(arrived())
            may_go_on.set()
        assert held_at < 5
        await eventually(lambda: len(arrived()) == len(flood))
    assert arrived() == flood


async def test_packets_that_wait_are_bounded(url, may_go_on, monkeypatch):
    """A sender can ignore the lack of acknowledgements."""
    connections, patch = [], ice.Sockets._patch
    monkeypatch.setattr(ice.Sockets, "_patch", lambda sockets, new: connections.append(new) or patch(sockets, new))
    monkeypatch.setattr(ice, "_MAX_WAITING_PACKETS", 20)
    async with calling(url) as call:
        servers = connections[-1]  # The caller's come first.
        may_go_on.clear()
        for _ in range(100):
            await call.peer.sctp.transport._send_data(b"not a packet")
            await asyncio.sleep(0.001)
        await eventually(lambda: servers._queue.qsize() >= 20)
        waiting = servers._queue.qsize()
        may_go_on.set()
        assert (waiting, (await call.measure("1")).error) == (20, None)
