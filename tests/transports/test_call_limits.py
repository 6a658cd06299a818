"""What a peer sends on a data channel is bounded before it is put together."""

import json

import pytest
from aiortc import rtcsctptransport

from tests.serving import eventually, health, wire
from tests.transports.test_webrtc import until
from voxwire.tools.bench.call import calling
from voxwire.transports.webrtc import call as server_side
from voxwire.transports.webrtc import sctp

LIMIT = 256 * 1024


@pytest.fixture
def servers_sctp(monkeypatch):
    found, guard = [], server_side.guard_data_channels
    monkeypatch.setattr(
        server_side, "guard_data_channels", lambda peer, *rest: found.append(peer.sctp) or guard(peer, *rest)
    )
    return found


def waiting(transport):
    return [len(chunk.user_data) for stream in transport._inbound_streams.values() for chunk in stream.reassembly]


def speak_of(size):
    return json.dumps({"type": "speak", "text": "1"}).ljust(size)


async def test_the_announced_size_is_taken_and_a_larger_message_ends_the_call_before_it_is_whole(url, servers_sctp):
    async with calling(url) as call:
        assert f"a=max-message-size:{LIMIT}" in call.peer.remoteDescription.sdp
        call.channel.send(speak_of(LIMIT))
        assert (await until(call, "done"))["reason"] == "complete"
        call.peer.sctp._remote_max_message_size = 0  # no limit
        call.channel.send(speak_of(8 * LIMIT))
        error = await until(call, "error")
        assert (error["code"], str(LIMIT) in error["message"]) == ("too_large", True)
        assert 0 < sum(waiting(servers_sctp[0])) <= LIMIT
        await until(call, "closed")

    async def has_no_calls():
        return (await health(url))["calls"] == 0

    await eventually(has_no_calls)


async def test_a_message_in_crumbs_and_a_crowd_of_channels_are_refused(url, monkeypatch):
    monkeypatch.setattr(sctp, "_MAX_FRAGMENTS", 50)
    monkeypatch.setattr(sctp, "_MAX_STREAMS", 10)
    async with calling(url) as call:
        for _ in range(20):
            call.peer.createDataChannel("more")
        assert "more than 10 data channels" in (await until(call, "error"))["message"]
    async with calling(url) as call:
        send = call.peer.sctp._send

        async def in_crumbs(*message, **options):
            with monkeypatch.context() as patch:
                patch.setattr(rtcsctptransport, "USERDATA_MAX_LENGTH", 1)
                await send(*message, **options)

        call.peer.sctp._send = in_crumbs
        call.channel.send(speak_of(100))
        assert "more than 50 fragments" in (await until(call, "error"))["message"]


async def test_few_chunks_wait_behind_a_lost_one_and_none_is_lost(url, servers_sctp, monkeypatch):
    monkeypatch.setattr(sctp, "_MAX_EARLY_CHUNKS", 5)
    async with calling(url) as call:
        sender, most_waiting = call.peer.sctp, 0
        lost_tsn, send = sender._local_tsn, sender._send_chunk

        async def losing(chunk, **options):
            nonlocal most_waiting
            most_waiting = max(most_waiting, len(waiting(servers_sctp[0])))
            if getattr(chunk, "tsn", None) != lost_tsn or most_waiting >= 5:
                await send(chunk, **options)

        sender._send_chunk = losing
        for index in range(20):
            call.send("speak", id=str(index), text="")
        assert [(await until(call, "done"))["id"] for _ in range(20)] == [str(index) for index in range(20)]
    assert most_waiting == 5


async def test_an_event_that_is_too_large_for_the_peer_does_not_stop_the_track(url, servers_sctp):
    async with calling(url) as call, wire(call.location, "/stream") as backend:
        servers_sctp[0]._remote_max_message_size = 200
        await backend.send("speak", text="TONE TONE", marks=True)
        assert "marks event of" in (await until(call, "error"))["message"]
        assert (await backend.until("done"))["reason"] == "complete"
