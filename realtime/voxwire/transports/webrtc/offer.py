"""Checks an SDP offer and the candidates that follow it, and drops the addresses that must not be probed."""

import ipaddress
import secrets

from aiortc import RTCIceCandidate, RTCRtpCodecParameters
from aiortc.sdp import MediaDescription, SessionDescription, candidate_from_sdp

from voxwire.base.errors import RequestError, quoted

_MAX_SECTIONS = 4
_MAX_CANDIDATES = 32  # in the offer and after it; later ones are dropped
_CANDIDATE = "a=candidate:"


class Offer:
    """A caller's offer that can be answered. Its `sdp` has only the candidates that may be probed.

    A peer with no candidates left still connects, because its own probes show where it is. The end-of-candidates
    line is always ignored, so that aiortc waits for them.
    """

    def __init__(self, sdp: str, loopback_only: bool) -> None:
        self._loopback_only = loopback_only
        self._admitted: set[str] = set()
        lines = [line for line in sdp.strip().splitlines() if not line.startswith("a=end-of-candidates")]
        self.sdp = "".join(f"{line}\r\n" for line in lines if not line.startswith(_CANDIDATE) or self._admit(line))
        media = _checked_media(self.sdp)
        self._mids = {section.rtp.muxId for section in media}
        self._logins = {(section.ice.usernameFragment, section.ice.password) for section in media if section.ice}
        audio = next(section for section in media if section.kind == "audio")
        self.sends_audio = audio.direction == "sendrecv"
        self.takes_fec = any(str(codec.parameters.get("useinbandfec")) == "1" for codec in _opus_in(audio))
        self.is_from_firefox = "\no=mozilla" in self.sdp
        self.entity_tag = f'"{secrets.token_hex(8)}"'  # WHEP's name for the ICE session

    def trickled(self, fragment: str) -> list[RTCIceCandidate]:
        """Return the new candidates to probe in an SDP fragment (RFC 8840). An ICE restart raises `unsupported`."""
        values: dict[str, str] = {}
        found = []
        for line in filter(None, map(str.strip, fragment.splitlines())):
            if line[1:2] != "=":
                raise _bad_fragment(f"has a line that is not SDP: {quoted(line)}")
            name, _, value = line.partition(":")
            values[name] = value
            if line.startswith(_CANDIDATE):
                found.append((line, self._parsed(line, values.get("a=mid"))))
        login = values.get("a=ice-ufrag"), values.get("a=ice-pwd")
        if not all(login):
            raise _bad_fragment("lacks a=ice-ufrag or a=ice-pwd")
        if login not in self._logins:
            raise RequestError("unsupported", "a new a=ice-ufrag or a=ice-pwd asks to restart ICE: open a new call")
        return [candidate for line, candidate in found if line not in self._admitted and self._admit(line)]

    def _parsed(self, line: str, mid: str | None) -> RTCIceCandidate:
        if mid not in self._mids:
            raise _bad_fragment(f"needs one of the offer's a=mid lines before its candidates, got {quoted(mid)}")
        try:
            candidate = candidate_from_sdp(line.removeprefix(_CANDIDATE))
        except (ValueError, IndexError) as error:
            raise _bad_fragment(f"has a malformed candidate: {quoted(line)}") from error
        candidate.sdpMid = mid
        return candidate

    def _admit(self, line: str) -> bool:
        """An offer may repeat a candidate in each of its sections, which counts once."""
        if len(self._admitted) < _MAX_CANDIDATES and _may_probe(line, self._loopback_only):
            self._admitted.add(line)
        return line in self._admitted


def _bad_fragment(problem: str) -> RequestError:
    return RequestError("invalid_request", f"the fragment {problem}")


def _may_probe(candidate: str, loopback_only: bool) -> bool:
    try:
        _, _, transport, _, host, port, *_ = candidate.split()
        address = ipaddress.ip_address(host)  # A name, such as `.local`, would be looked up on the network.
        if transport.lower() != "udp" or not 0 < int(port) < 65536:
            return False
    except ValueError:
        return False
    if loopback_only:
        return address.is_loopback
    address = getattr(address, "ipv4_mapped", None) or address
    return not (address.is_multicast or address.is_unspecified or address.is_link_local or address.is_reserved)


def _checked_media(offer: str) -> list[MediaDescription]:
    problem: str | None = "is not SDP: it must begin with v=0"
    if offer.startswith("v=0"):
        try:
            media = SessionDescription.parse(offer).media
        except Exception as error:
            problem = f"has a malformed line ({type(error).__name__}: {str(error)[:100]})"
        else:
            problem = _media_problem(media)
    if problem:
        raise RequestError("invalid_request", f"the offer {problem}")
    return media


def _media_problem(media: list[MediaDescription]) -> str | None:
    audio = [section for section in media if section.kind == "audio"]
    if len(media) > _MAX_SECTIONS:
        return f"has {len(media)} media sections, and the limit is {_MAX_SECTIONS}"
    if len(audio) != 1:
        return f'has {len(audio)} audio sections, and needs one: addTransceiver("audio", {{direction: "recvonly"}})'
    return _audio_problem(audio[0])


def _opus_in(audio: MediaDescription) -> list[RTCRtpCodecParameters]:
    return [codec for codec in audio.rtp.codecs if codec.mimeType.lower() == "audio/opus" and codec.clockRate == 48000]


def _audio_problem(audio: MediaDescription) -> str | None:
    if audio.direction not in ("recvonly", "sendrecv"):
        return f"cannot receive audio: its direction is {audio.direction}"
    if not _opus_in(audio):
        return "does not include Opus, the only codec that is sent"
    if not (audio.ice and audio.ice.usernameFragment and audio.ice.password):
        return "lacks a=ice-ufrag or a=ice-pwd"
    if not (audio.dtls and audio.dtls.fingerprints):
        return "lacks a=fingerprint or a=setup"
    return None
