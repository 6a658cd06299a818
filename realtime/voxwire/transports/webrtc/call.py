"""Runs one WebRTC call. Its audio goes out on a track, and its events go to every channel and control socket."""

import asyncio
import contextlib
import json
import logging
import time
from collections.abc import Callable
from functools import partial
from typing import Protocol

from aiortc import (
    RTCConfiguration,
    RTCDataChannel,
    RTCIceCandidate,
    RTCIceServer,
    RTCPeerConnection,
    RTCRtpSender,
    RTCSessionDescription,
)

from voxwire.access.accounts import Caller
from voxwire.audio.pcm import FRAME_MS
from voxwire.base.errors import RequestError
from voxwire.base.throttle import Allowance
from voxwire.config import WebRtcConfig
from voxwire.session.driver import AsyncSession
from voxwire.session.service import Service
from voxwire.transports.webrtc.ice import Sockets
from voxwire.transports.webrtc.ice_servers import ice_servers
from voxwire.transports.webrtc.offer import Offer
from voxwire.transports.webrtc.pacer import CallPacer
from voxwire.transports.webrtc.receiver import MICROPHONE_RATE, MicrophoneReceiver
from voxwire.transports.webrtc.rtp import when_connected
from voxwire.transports.webrtc.sctp import guard_data_channels
from voxwire.transports.webrtc.track import SpeechTrack
from voxwire.transports.websocket import error_event

_log = logging.getLogger(__name__)

_MAX_CONTROLLERS = 4
_MAX_UNSENT_BYTES = 1 << 20  # on a data channel; past it, the channel is closed
_WATCH_S = 0.25


class Conversation(Protocol):
    """A dialect's side of a call. Text frames go to the controllers, and bytes to the track."""

    greeting: str

    def receive(self, frame: str | bytes) -> None: ...

    def take(self, max_ms: int) -> str | bytes | None: ...

    def take_reply(self) -> str | None: ...


Dialect = Callable[[Service, AsyncSession], Conversation]


class Controller(Protocol):
    """A data channel or a control socket, to which a call's events are sent."""

    def send(self, event: str) -> None: ...

    def forward(self, pcm: bytes) -> None:
        """Take some of the call's microphone."""

    def close(self) -> None: ...


class Call:
    """Joins a peer connection to a session, and ends both when the peer leaves or goes silent."""

    def __init__(
        self,
        service: Service,
        caller: Caller,
        dialect: Dialect,
        config: WebRtcConfig,
        sockets: Sockets,
        pacer: CallPacer,
        on_end: Callable[[], object],
    ) -> None:
        self._config, self._sockets, self._on_end = config, sockets, on_end
        self._session = AsyncSession(service, caller, is_paced=True)
        self._conversation = dialect(service, self._session)
        self.ready, self.account = self._conversation.greeting, caller.account
        self.intake, self._packets = self._session.intake, Allowance(service.throttle)
        self._microphone_packets = Allowance(service.throttle)
        self._controllers: list[Controller] = []
        servers = [RTCIceServer(it.url, it.username, it.credential) for it in ice_servers(config, time.time())]
        self._peer = RTCPeerConnection(RTCConfiguration(iceServers=servers))  # An empty list, or aiortc asks Google.
        self._peer.on("datachannel", self._on_channel)
        self._should_end = asyncio.Event()
        self._peer.on("connectionstatechange", self._on_state)
        self._life: asyncio.Task[None] | None = None
        self._error: RequestError | None = None  # It ends the call.
        self._track = SpeechTrack(self._next_frame, pacer, self._on_track_failure)

    async def answer(self, offer: Offer) -> str:
        """Return the SDP answer. Even if this raises, the call has started, and cleans up after itself."""
        try:
            audio = self._peer.addTransceiver("audio", "sendonly")
            when_connected(audio.sender, lambda writer: self._track.start(writer, with_fec=offer.takes_fec))
            codecs = RTCRtpSender.getCapabilities("audio").codecs
            audio.setCodecPreferences([codec for codec in codecs if codec.mimeType == "audio/opus"])
            await self._peer.setRemoteDescription(RTCSessionDescription(offer.sdp, "offer"))
            if offer.sends_audio:
                audio.direction = "sendrecv"
                self._session.hearing.open_track(MICROPHONE_RATE, self._forward)
                microphone = MicrophoneReceiver(self._session.hearing.hear, self._microphone_packets)
                microphone.install(audio.receiver)
                self._track.listen = partial(self._listen, microphone)
            for other in self._peer.getTransceivers():
                if other is not audio and not other.stopped:
                    other.direction = "inactive"  # Video that nobody reads would pile up.
            self._sockets.install(self._peer)
            guard_data_channels(self._peer, self._packets, self._end_with)
            await self._peer.setLocalDescription()
        except BaseException as error:
            self._should_end.set()
            if isinstance(error, Exception) and not isinstance(error, RequestError):
                raise RequestError("invalid_request", f"the offer cannot be answered: {error!r}"[:200]) from error
            raise
        finally:
            self._life = asyncio.create_task(self._live())
        return self._peer.localDescription.sdp

    async def add_candidates(self, candidates: list[RTCIceCandidate]) -> None:
        for candidate in candidates:
            await self._peer.addIceCandidate(candidate)

    def attach(self, controller: Controller) -> None:
        if len(self._controllers) >= _MAX_CONTROLLERS:
            raise RequestError("rate_limited", f"a call can have {_MAX_CONTROLLERS} channels and sockets")
        self._controllers.append(controller)

    def detach(self, controller: Controller) -> None:
        if controller in self._controllers:
            self._controllers.remove(controller)

    def receive(self, frame: str | bytes) -> None:
        if not self._should_end.is_set():
            self._conversation.receive(frame)
            self._send_replies()

    async def hang_up(self) -> None:
        self._should_end.set()
        if self._life:
            await asyncio.shield(self._life)

    async def _live(self) -> None:
        answered_s = time.monotonic()
        try:
            while not self._should_end.is_set():
                is_connected, now_s = self._peer.connectionState == "connected", time.monotonic()
                if now_s - (self._sockets.last_heard_s if is_connected else answered_s) > self._config.peer_timeout_s:
                    cause = "the peer went silent" if is_connected else "it never connected"
                    _log.info("call session=%s ended: %s", self._session.id, cause)
                    break
                self._send_replies()
                if reason := self._error or self._session.lifetime.ended_by:
                    self._broadcast(json.dumps(error_event(reason)))
                    await asyncio.sleep(_WATCH_S)  # Closing the peer drops what a data channel has not sent.
                    break
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_WATCH_S):
                        await self._should_end.wait()
        finally:
            self._should_end.set()
            self._track.stop()
            self._session.close()
            self._send_replies()
            for controller in list(self._controllers):
                controller.close()
            try:
                await self._peer.close()
            finally:
                self._on_end()

    def _end_with(self, error: RequestError) -> None:
        self._error = error

    def _on_track_failure(self) -> None:
        self._end_with(RequestError("internal", "the call's audio could not be sent; see the server's log"))

    def _on_state(self) -> None:
        if self._peer.connectionState in ("failed", "closed"):
            self._should_end.set()

    def _on_channel(self, channel: RTCDataChannel) -> None:
        controller = _ChannelController(channel)
        try:
            self.attach(controller)
        except RequestError:
            controller.close()
            return
        controller.send(self.ready)
        channel.on("message", self.receive)
        channel.on("close", lambda: self.detach(controller))

    def _next_frame(self) -> bytes:
        while isinstance(output := self._conversation.take(FRAME_MS), str):
            self._broadcast(output)
        return output or b""

    def _listen(self, microphone: MicrophoneReceiver) -> None:
        try:
            microphone.decode_waiting()
        except Exception:  # Other calls are waiting for the same beat.
            _log.exception("receiving a call's audio failed")
            self._track.stop()
            self._end_with(RequestError("internal", "the call's audio could not be received; see the server's log"))

    def _forward(self, pcm: bytes) -> None:
        for controller in list(self._controllers):
            controller.forward(pcm)

    def _send_replies(self) -> None:
        while reply := self._conversation.take_reply():
            self._broadcast(reply)

    def _broadcast(self, event: str) -> None:
        for controller in list(self._controllers):
            controller.send(event)


class _ChannelController:
    def __init__(self, channel: RTCDataChannel) -> None:
        self._channel = channel

    def send(self, event: str) -> None:
        if self._channel.bufferedAmount > _MAX_UNSENT_BYTES:
            self.close()
        elif self._channel.readyState == "open":
            try:
                self._channel.send(event)
            except ValueError:  # It is over the peer's own limit.
                message = f"a {json.loads(event)['type']} event of {len(event)} bytes is too large for this channel"
                self._channel.send(json.dumps(error_event(RequestError("too_large", message))))

    def forward(self, pcm: bytes) -> None:
        """A data channel's peer has the microphone already."""

    def close(self) -> None:
        self._channel.close()
