import asyncio
import itertools
import logging
import re
import socket

import numpy as np
import psutil
import pytest
import websockets
from aioice import stun

from tests.doubles import FakeBackend, words
from tests.hearing import assert_says
from tests.serving import eventually, health, serving, wire
from voxwire.audio.pcm import to_s16le
from voxwire.audio.resampler import resample
from voxwire.client import connect
from voxwire.tools.bench.call import CallClient, calling, decoded
from voxwire.tools.bench.prompts import PROMPTS
from voxwire.transports.webrtc.offer import Offer

SDP = {"Content-Type": "application/sdp"}


@pytest.fixture
async def unanswered(url):
    call = CallClient(url)
    yield call
    await call.peer.close()


@pytest.fixture
def sent_to(monkeypatch):
    """Every address that this process sends a datagram to. One beyond loopback is stopped, too."""
    addresses, sendto = set(), socket.socket.sendto

    def spy(udp, data, address):
        addresses.add(address[0])
        return sendto(udp, data, address) if address[0].startswith("127.") else len(data)

    monkeypatch.setattr(socket.socket, "sendto", spy)
    return addresses


async def until(call, type_):
    async with asyncio.timeout(90):
        while (event := (await call.events.get())[1])["type"] != type_:
            pass
    return event


def frames(call):
    return [samples for _, samples in decoded(call.arrivals)]


def loud(call):
    return [index for index, samples in enumerate(frames(call)) if np.abs(samples).max() > 0.02]


@pytest.mark.xdist_group("processes")
async def test_a_minute_of_speech_arrives_in_20_ms_frames_without_drift(piper_url):
    text = " ".join(PROMPTS)
    async with calling(piper_url) as call:
        call.send("speak", text=text, seed=0, marks=True)
        starts_ms, recorded = [], []

        async def record():
            while True:
                recorded.append(await call.receiver.track.recv())

        recording = asyncio.create_task(record())
        while (event := (await call.events.get())[1])["type"] != "done":
            starts_ms += [word["start_ms"] for word in event.get("words", []) if word["text"] in ("Welcome", "When")]
        await asyncio.sleep(0.2)
        recording.cancel()
    assert event["audio_ms"] > 55_000
    assert {frame.samples for frame in recorded} == {960}
    assert {(b.timestamp - a.timestamp) % 2**32 for a, b in itertools.pairwise(call.arrivals)} == {960}
    # The earliest arrival in a stretch is the sender's clock, whatever else kept this machine busy.
    offsets_s = np.array([arrival.at_s - 0.02 * index for index, arrival in enumerate(call.arrivals)])
    assert abs(offsets_s[-250:].min() - offsets_s[:250].min()) < 0.02
    stereo = np.concatenate([frame.to_ndarray()[0] for frame in recorded])
    samples = resample(stereo[::2].astype(np.float32) / 32768, 48000, 16000)[320 * loud(call)[0] :]
    pieces = np.split(samples, [16 * (ms - 150) for ms in starts_ms])  # Whisper takes 30 s at a time.
    assert_says(text, *map(to_s16le, pieces), sample_rate=16000)


async def test_done_comes_when_the_audio_has_played_out(url):
    async with calling(url) as call:
        assert {"sample_rate", "format"}.isdisjoint(call.ready["supports"])
        call.send("speak", text="TONE", format="mulaw")
        assert "a WebRTC call has no option format" in (await call.events.get())[1]["error"]["message"]
        call.send("speak", id="a", text="TONE " * 5)
        events = [(await call.events.get())[1] for _ in range(3)]
        assert len(loud(call)) >= 39
    assert [event["type"] for event in events] == ["start", "playing", "done"]
    assert events[1] == {"type": "playing", "id": "a", "audio_ms": 0}


async def test_playing_follows_every_gap_and_only_ours_is_an_underrun(url):
    async with calling(url) as call:
        call.send("speak", id="a", text="TONE TONE. ", more=True)
        await until(call, "playing")
        await asyncio.sleep(0.8)
        call.send("append", id="a", text="TONE DRAG")
        call.send("end", id="a")
        assert [(await until(call, "playing"))["audio_ms"] for _ in range(2)] == [320, 480]
        assert (await until(call, "done"))["timing"]["underruns"] == 1


async def test_barge_in_fades_within_40_ms_and_nothing_comes_back(url):
    async with calling(url) as call:
        call.send("speak", id="a", text="TONE " * 50)
        await until(call, "playing")
        await asyncio.sleep(0.5)
        call.send("cancel")
        cancelled = await until(call, "cancelled")
        call.send("speak", text="0 0 0")
        await until(call, "done")
    # `played_ms` is what had left when the server read the cancel.
    assert 0 < len(loud(call)) - cancelled["played_ms"] / 20 <= 2
    assert loud(call) == list(range(loud(call)[0], loud(call)[-1] + 1))
    assert cancelled["heard_text"].split() == ["TONE"] * (cancelled["played_ms"] // 160)
    # The tone is cut at its peak, where a hard stop would be a step of 0.5.
    assert np.abs(np.diff(np.concatenate(frames(call)[loud(call)[5] :]))).max() < 0.06


async def test_a_backend_controls_the_call_and_both_get_the_events(url):
    async with calling(url) as call:
        async with connect(call.location) as backend:
            utterance = await backend.speak("TONE TONE", marks=True)
            assert await utterance.read() == b""
            assert [word["text"] for marks in utterance.marks for word in marks["words"]] == ["TONE", "TONE"]
            assert await until(call, "done") == utterance.done
            call.channel.close()
            await (await backend.speak("TONE")).read()
        async with connect(call.location) as again:
            await (await again.speak("TONE")).read()
        assert len(loud(call)) >= 4 * 8


async def test_speech_waits_until_the_call_connects_and_delete_hangs_up(url, http, unanswered):
    response = await http.post(f"{url}/v1/webrtc", json={"sdp": await unanswered.offer(), "type": "offer"})
    location, answer = response.headers["Location"], response.json()
    assert (response.status_code, answer["type"]) == (201, "answer")
    assert re.fullmatch(r"/v1/webrtc/[\w-]{24}", location)
    assert re.findall(r"a=rtpmap:\d+ (\S+)", answer["sdp"]) == ["opus/48000/2"]
    async with wire(url, f"{location}/stream") as backend:
        await backend.send("speak", text="TONE TONE TONE")
        await backend.send("speak", text="x", sample_rate=16000)
        assert "WebRTC call has no option sample_rate" in (await backend.receive())["error"]["message"]
        await asyncio.sleep(0.6)
        await unanswered.accept(answer["sdp"])
        await backend.until("done", reason="complete")
        assert len(loud(unanswered)) >= 24
        await backend.send("speak", text=words(60))
        await backend.until("playing")
        assert (await http.delete(url + location)).status_code == 200
        await backend.until("done", reason="cancelled")
        await backend.socket.wait_closed()
    assert (await http.delete(url + location)).status_code == 404
    async with websockets.connect(f"{url.replace('http', 'ws')}{location}/stream") as late:
        assert "no such call" in await late.recv()


async def test_bad_offers_are_refused_with_the_cause_and_leave_nothing(url, http, unanswered):
    good = await unanswered.offer()
    for offer, cause in [
        ("", "must begin with v=0"),
        (b"\xff\xfe", "not UTF-8"),
        ("v=0\r\n", "0 audio sections"),
        (good.replace("m=audio", "m=audio x"), "malformed line"),
        (good.replace("opus/", "speex/"), "does not include Opus"),
        (good.replace("a=recvonly", "a=sendonly"), "cannot receive audio"),
        (re.sub("a=ice-pwd.*\n", "", good), "a=ice-pwd"),
        (re.sub("a=fingerprint.*\n", "", good), "a=fingerprint"),
        (good.replace("a=rtcp-mux\r\n", ""), "RTCP mux"),
    ]:
        response = await http.post(f"{url}/v1/webrtc", content=offer, headers=SDP)
        assert (response.status_code, response.json()["error"]["code"]) == (400, "invalid_request"), cause
        assert cause in response.json()["error"]["message"]
    assert "sdp is required" in (await http.post(f"{url}/v1/webrtc", json={"type": "offer"})).text
    assert (await http.post(f"{url}/v1/webrtc", content=good)).status_code == 415
    assert (await http.post(f"{url}/v1/webrtc", content=good * 100, headers=SDP)).status_code == 413
    await eventually(lambda: has_calls(url, 0))


async def has_calls(url, count):
    return (await health(url))["calls"] == count


async def test_an_offers_addresses_are_filtered_before_any_is_probed(unanswered):
    hosts = ["127.0.0.9", "a.local", "example.invalid", "192.0.2.1", "224.0.0.251", "169.254.0.1", "0.0.0.0"]
    lines = "".join(f"a=candidate:1 1 udp 1 {host} 9 typ host\r\n" for host in hosts)
    offer = re.sub("a=candidate.*\n", lines, await unanswered.offer())
    for loopback_only, kept in ((True, {"127.0.0.9"}), (False, {"127.0.0.9", "192.0.2.1"})):
        assert set(re.findall(r"(\S+) 9 typ", Offer(offer, loopback_only).sdp)) == kept


async def test_a_browser_that_hides_its_address_connects_and_nobody_else_is_contacted(sent_to, url, http, unanswered):
    hidden = re.sub(r"(a=candidate.* )127\.0\.0\.1", r"\1hidden.local", await unanswered.offer())
    await unanswered.accept((await http.post(f"{url}/v1/webrtc", content=hidden, headers=SDP)).text)
    assert unanswered.ready["type"] == "ready"
    assert sent_to == {"127.0.0.1"}


class StunServer(asyncio.DatagramProtocol):
    def connection_made(self, transport):
        self.transport = transport

    def datagram_received(self, data, address):
        reply = stun.Message(stun.Method.BINDING, stun.Class.RESPONSE, stun.parse_message(data).transaction_id)
        reply.attributes["XOR-MAPPED-ADDRESS"] = ("127.0.0.7", 4242)
        self.transport.sendto(bytes(reply), address)


async def test_bind_address_port_range_public_address_and_stun(backend, http):
    server, _ = await asyncio.get_running_loop().create_datagram_endpoint(StunServer, ("127.0.0.1", 0))
    with socket.socket(type=socket.SOCK_DGRAM) as free:
        free.bind(("127.0.0.2", 0))
        port = free.getsockname()[1]
    stun_url = f"stun:127.0.0.1:{server.get_extra_info('sockname')[1]}"
    network = {"bind_address": "127.0.0.2", "udp_ports": [port, port], "public_address": "127.0.0.3"}
    async with serving(backend, webrtc=network | {"ice_servers": [{"url": stun_url}]}) as url, calling(url) as call:
        candidates = set(re.findall(r"(\S+) (\d+) typ (\w+)", call.peer.remoteDescription.sdp))
        second = await http.post(f"{url}/v1/webrtc", content=call.peer.localDescription.sdp, headers=SDP)
        links = (await http.options(f"{url}/v1/webrtc")).headers["Link"]
    server.close()
    assert candidates == {
        ("127.0.0.2", str(port), "host"),
        ("127.0.0.3", str(port), "host"),
        ("127.0.0.7", "4242", "srflx"),
    }
    assert (second.status_code, f"no UDP port from {port}" in second.text) == (503, True)
    assert links == f'<{stun_url}>; rel="ice-server"'


async def test_calls_have_a_limit(backend, http):
    async with serving(backend, webrtc={"max_calls": 1}) as url, calling(url) as call:
        response = await http.post(f"{url}/v1/webrtc", content=call.peer.localDescription.sdp, headers=SDP)
    assert (response.status_code, response.json()["error"]["code"]) == (503, "overloaded")


async def test_fifty_calls_that_hang_up_vanish_or_never_connect_leave_nothing_behind(http, caplog, monkeypatch):
    # The callers share the server's event loop here, so admission would charge their CPU time to it.
    monkeypatch.setattr("voxwire.server.call_load.CallLoad.check_room", lambda _: None)

    async def one(number):
        call = CallClient(url)
        if number % 5 == 0:
            assert (await http.post(f"{url}/v1/webrtc", content=await call.offer(), headers=SDP)).status_code == 201
        else:
            await call.dial()
            call.send("speak", text=words(600))
            await until(call, "playing")
            if number % 5 == 1:
                await http.delete(call.location)
            elif number % 5 > 2:  # Without a goodbye.
                for protocol in call.receiver.transport.transport._connection._protocols:
                    protocol.transport.sendto = lambda *_: None
        await call.peer.close()

    def leftovers():
        ours = [task for task in asyncio.all_tasks() if "run_asgi" not in repr(task)]
        return len(ours), len(psutil.Process().net_connections("udp"))

    backend = FakeBackend()
    async with serving(backend, webrtc={"peer_timeout_s": 4}) as url:
        before = leftovers()
        with caplog.at_level(logging.INFO, "voxwire"):
            for wave in range(5):
                await asyncio.gather(*(one(10 * wave + number) for number in range(10)))
            await eventually(lambda: has_calls(url, 0))
        await eventually(lambda: leftovers() == before and not backend.streams, timeout_s=5)
    assert (caplog.text.count("never connected"), caplog.text.count("went silent")) == (10, 20)
