"""What a call's packets hold, and the beat that calls share."""

import asyncio
import itertools
import time
from functools import partial

import pytest

from tests.serving import eventually
from tests.transports.test_webrtc import loud, until
from voxwire.tools.bench.call import CallClient, calling
from voxwire.transports.webrtc.pacer import CallPacer
from voxwire.transports.webrtc.rtp import RtpWriter


def has_fec(packet):
    """RFC 6716: modes below 16 have a SILK layer (3.1), whose second bit announces a copy of the last frame (4.2.3)."""
    return packet[0] >> 3 < 16 and bool(packet[1] & 0x40)


@pytest.mark.parametrize("asks", [True, False])
async def test_speech_carries_fec_if_the_offer_asks_for_it(url, monkeypatch, asks):
    offer = CallClient.offer

    async def own_offer(call):
        return (await offer(call)).replace("useinbandfec=1", f"useinbandfec={asks:d}")

    monkeypatch.setattr(CallClient, "offer", own_offer)
    async with calling(url) as call:
        call.send("speak", text="TONE TONE")
        await until(call, "done")
    assert {has_fec(call.arrivals[index].payload) for index in loud(call)[2:12]} == {asks}


async def test_the_senders_reports_count_the_packets(url):
    async def report():
        return next((s for s in (await call.receiver.getStats()).values() if s.type == "remote-outbound-rtp"), None)

    async with calling(url) as call:
        await eventually(report)
        sent = await report()
    assert 0 < sent.packetsSent <= len(call.arrivals) + 3  # The first few may precede the end of the handshake.
    assert sent.bytesSent >= 3 * sent.packetsSent


async def test_a_call_that_cannot_send_is_ended_with_an_error_and_the_others_go_on(url, monkeypatch):
    write = RtpWriter.write

    def fail_once(*_):
        monkeypatch.setattr(RtpWriter, "write", write)
        raise OSError("no buffer space")

    async with calling(url) as first, calling(url) as second:
        monkeypatch.setattr(RtpWriter, "write", fail_once)
        await eventually(lambda: first.events.qsize() or second.events.qsize())
        failed, other = (first, second) if first.events.qsize() else (second, first)
        assert (await until(failed, "error"))["code"] == "internal"
        other.send("speak", text="TONE")
        await until(other, "done")
        await until(failed, "closed")
    assert len(loud(other)) >= 7


async def test_every_call_gets_each_frame_once_and_a_long_stall_is_skipped():
    def note(frames, number):
        yield
        frames.append(number)

    pacer, calls = CallPacer(), [[] for _ in range(20)]
    senders = [partial(note, frames) for frames in calls]
    for sender in senders:
        pacer.add(sender)
    await eventually(lambda: all(calls))
    time.sleep(0.3)  # noqa: ASYNC251
    await eventually(lambda: all(frames[-1] > 16 for frames in calls))
    for sender in senders:
        pacer.discard(sender)
    counts = list(map(len, calls))
    await asyncio.sleep(0.05)
    assert list(map(len, calls)) == counts
    for frames in calls:
        steps = [later - earlier for earlier, later in itertools.pairwise(frames)]
        assert min(steps) >= 1
        assert max(steps) > 10
