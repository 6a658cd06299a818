"""A WebRTC client that notes each packet as it arrives, before any jitter buffer."""

import asyncio
import contextlib
import json
import re
import socket
import time
import urllib.error
import urllib.request
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import urljoin, urlsplit

import av
from aiortc import RTCConfiguration, RTCPeerConnection, RTCSessionDescription
from aiortc.rtp import RtpPacket

from voxwire.audio.filters import samples_of
from voxwire.audio.pcm import Samples, first_sound_s, to_s16le
from voxwire.client import SpeechError, _authorization
from voxwire.tools.bench.measure import Measurement
from voxwire.transports.webrtc.ice import Sockets, watch_packets
from voxwire.transports.webrtc.track import SAMPLE_RATE

_CONNECT_TIMEOUT_S = 15


@dataclass(frozen=True)
class Arrival:
    at_s: float
    timestamp: int
    payload: bytes


class CallClient:
    def __init__(self, url: str, api_key: str | None = None) -> None:
        self._endpoint, self._api_key = urljoin(url, "/v1/webrtc"), api_key
        self.peer = RTCPeerConnection(RTCConfiguration(iceServers=[]))
        self.receiver = self.peer.addTransceiver("audio", "recvonly").receiver
        self.channel = self.peer.createDataChannel("voxwire")
        # Both hold one utterance's worth: `measure` empties them.
        self.arrivals: list[Arrival] = []
        self.events: asyncio.Queue[tuple[float, dict[str, Any]]] = asyncio.Queue()
        self.location = ""
        self.ready: dict[str, Any] = {}
        self.setup_s = 0.0
        watch_packets(self.receiver, self._on_packet)
        self.channel.on("message", lambda text: self.events.put_nowait((time.monotonic(), json.loads(text))))
        self.channel.on("close", lambda: self.events.put_nowait((time.monotonic(), {"type": "closed"})))

    async def offer(self) -> str:
        """The offer asks for FEC, as every browser's does."""
        Sockets([_address_towards(self._endpoint)]).install(self.peer)
        await self.peer.setLocalDescription()
        return re.sub(r"a=rtpmap:(\d+) opus.*\n", r"\g<0>a=fmtp:\1 useinbandfec=1\r\n", self.peer.localDescription.sdp)

    async def accept(self, answer: str) -> None:
        await self.peer.setRemoteDescription(RTCSessionDescription(answer, "answer"))
        self.ready = (await asyncio.wait_for(self.events.get(), _CONNECT_TIMEOUT_S))[1]

    async def dial(self) -> None:
        started_s = time.monotonic()
        location, answer = await asyncio.to_thread(_post, self._endpoint, await self.offer(), self._api_key)
        self.location = urljoin(self._endpoint, location)
        try:
            await self.accept(answer)
        except TimeoutError as error:
            raise SpeechError("connection", f"the call did not connect in {_CONNECT_TIMEOUT_S} s") from error
        self.setup_s = time.monotonic() - started_s

    def send(self, kind: str, **fields: Any) -> None:
        self.channel.send(json.dumps({"type": kind, **fields}))

    async def measure(self, text: str, max_audio_s: float | None = None, **options: Any) -> Measurement:
        """First sound is when its packet arrived, plus its offset in that packet."""
        self.arrivals.clear()
        measurement = Measurement(text)
        self.send("speak", text=text, **options)
        while True:
            at_s, event = await self.events.get()
            if event["type"] == "playing" and measurement.first_packet_s is None:
                measurement.first_packet_s = at_s - measurement.sent_at_s
                if max_audio_s is not None:
                    await asyncio.sleep(max_audio_s)
                    self.send("cancel")
            elif event["type"] == "playing":
                measurement.underruns += 1
            elif event["type"] == "closed":
                raise SpeechError("connection", "the server ended the call")
            elif event["type"] == "error":
                raise SpeechError(event["code"], event["message"])
            elif event["type"] == "done":
                break
        measurement.total_s, measurement.audio_s = at_s - measurement.sent_at_s, event["audio_ms"] / 1000
        measurement.rtf, measurement.error = (event["timing"] or {}).get("rtf"), event.get("error", {}).get("code")
        measurement.detail = event.get("error", {}).get("message")
        started_s = measurement.sent_at_s + (measurement.first_packet_s or 0.0)
        for arrival, samples in decoded(self.arrivals):
            # Earlier packets may hold the last utterance's end.
            if (
                arrival.at_s > started_s - 0.01
                and (offset_s := first_sound_s(to_s16le(samples), SAMPLE_RATE)) is not None
            ):
                measurement.first_sound_s = arrival.at_s - measurement.sent_at_s + offset_s
                break
        return measurement

    def _on_packet(self, packet: RtpPacket) -> None:
        self.arrivals.append(Arrival(time.monotonic(), packet.timestamp, packet.payload))


def decoded(arrivals: list[Arrival]) -> Iterator[tuple[Arrival, Samples]]:
    decoder, to_mono = av.AudioCodecContext.create("libopus", "r"), av.AudioResampler("flt", "mono", SAMPLE_RATE)
    decoder.sample_rate, decoder.layout = SAMPLE_RATE, "mono"
    for arrival in arrivals:
        frames = decoder.decode(av.Packet(arrival.payload))
        yield arrival, samples_of([mono for frame in frames for mono in to_mono.resample(frame)])


@contextlib.asynccontextmanager
async def calling(url: str, api_key: str | None = None) -> AsyncIterator[CallClient]:
    call = CallClient(url, api_key)
    try:
        await call.dial()
        yield call
    finally:
        await call.peer.close()  # The server hears that, and hangs up too.


def _post(url: str, sdp: str, api_key: str | None) -> tuple[str, str]:
    request = urllib.request.Request(url, sdp.encode(), {"Content-Type": "application/sdp"} | _authorization(api_key))
    try:
        with urllib.request.urlopen(request, timeout=_CONNECT_TIMEOUT_S) as response:
            return response.headers["Location"], response.read().decode()
    except urllib.error.HTTPError as error:
        raise SpeechError(
            "connection", f"{url} answered {error.code}: {error.read(300).decode(errors='replace')}"
        ) from error
    except OSError as error:
        raise SpeechError("connection", f"cannot reach {url}: {error}") from error


def _address_towards(url: str) -> str:
    """Ours, on the route to the server. Connecting a UDP socket sends nothing."""
    host = urlsplit(url).hostname or ""
    with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.connect((host, 9))
        return str(probe.getsockname()[0])
