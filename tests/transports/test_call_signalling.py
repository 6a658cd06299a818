"""Trickled candidates and TURN credentials, on loopback. tests/network takes them through NATs."""

import asyncio
import re
import socket
import time

import pytest
from aioice import stun

from tests.serving import serving
from voxwire.base.errors import RequestError, SetupError
from voxwire.config import WebRtcConfig
from voxwire.config.loading import load_config
from voxwire.tools.bench.call import CallClient, calling
from voxwire.transports.webrtc.ice_servers import ice_servers
from voxwire.transports.webrtc.offer import Offer

SDP, FRAGMENT = {"Content-Type": "application/sdp"}, {"Content-Type": "application/trickle-ice-sdpfrag"}
TURN = {"url": "turn:127.0.0.1:3478"}


@pytest.fixture
async def bare_offer():
    """An offer with no candidates."""
    call = CallClient("http://127.0.0.1")
    yield re.sub("a=candidate.*\n", "", await call.offer())
    await call.peer.close()


def fragment(offer, *places):
    login = [re.search(rf"a=ice-{name}:\S+", offer)[0] for name in ("ufrag", "pwd")]
    candidates = [f"a=candidate:1 1 udp 1 {place} typ host" for place in places]
    return "\r\n".join([*login, "m=audio 9 UDP/TLS/RTP/SAVPF 0", "a=mid:0", *candidates, "a=end-of-candidates", ""])


async def test_a_trickled_candidate_is_probed(url, http, bare_offer):
    answer = await http.post(f"{url}/v1/webrtc", content=bare_offer, headers=SDP | {"Origin": "http://localhost"})
    assert answer.headers["Accept-Patch"] == FRAGMENT["Content-Type"]
    assert "ETag" in answer.headers["Access-Control-Expose-Headers"]
    assert "a=ice-options:trickle" in answer.text
    for tag in (answer.headers["ETag"], "*"):
        with socket.socket(type=socket.SOCK_DGRAM) as peer:
            peer.bind(("127.0.0.1", 0))
            peer.setblocking(False)
            body, headers = fragment(bare_offer, f"127.0.0.1 {peer.getsockname()[1]}"), FRAGMENT | {"If-Match": tag}
            response = await http.patch(url + answer.headers["Location"], content=body, headers=headers)
            assert (response.status_code, response.content, "ETag" in response.headers) == (204, b"", False)
            probe = await asyncio.wait_for(asyncio.get_running_loop().sock_recv(peer, 1500), 10)
            assert re.search(r"ice-ufrag:(\S+)", bare_offer)[1].encode() in probe


async def test_a_bad_patch_gets_its_status_and_cause_and_the_call_goes_on(url, http):
    async with calling(url) as call:
        good, any_tag = fragment(call.peer.localDescription.sdp, "127.0.0.1 9"), FRAGMENT | {"If-Match": "*"}
        for body, headers, status, cause in [
            (good, FRAGMENT, 428, "If-Match"),
            (good, FRAGMENT | {"If-Match": '"stale"'}, 412, "stale"),
            (good, any_tag | SDP, 415, "trickle-ice-sdpfrag"),
            (good * 200, any_tag, 413, "16384"),
            (b"\xff", any_tag, 400, "not UTF-8"),
            ("hello", any_tag, 400, "not SDP"),
            ("", any_tag, 400, "lacks a=ice-ufrag"),
            (good.replace("a=mid:0", "a=mid:7"), any_tag, 400, "a=mid"),
            (good.replace(" typ host", ""), any_tag, 400, "malformed candidate"),
            (good.replace("udp 1", "udp x"), any_tag, 400, "malformed candidate"),
            (good.replace("ice-pwd:", "ice-pwd:new"), any_tag, 422, "restart ICE"),
        ]:
            response = await http.patch(call.location, content=body, headers=headers)
            assert (response.status_code, cause in response.json()["error"]["message"]) == (status, True), cause
        assert (await http.patch(call.location + "x", content=good, headers=any_tag)).status_code == 404
        assert (await call.measure("1")).error is None


def test_trickled_candidates_are_filtered_and_counted_like_an_offers(bare_offer):
    hosts = ["127.0.0.9", "a.local", "example.invalid", "192.0.2.1", "224.0.0.251", "169.254.0.1", "0.0.0.0"]
    body = fragment(bare_offer, *(f"{host} 9" for host in hosts))
    for loopback_only, kept in ((True, ["127.0.0.9"]), (False, ["127.0.0.9", "192.0.2.1"])):
        assert [candidate.ip for candidate in Offer(bare_offer, loopback_only).trickled(body)] == kept
    offer = Offer(bare_offer.replace("a=ice-ufrag", "a=candidate:1 1 udp 1 127.0.0.1 1 typ host\r\na=ice-ufrag"), True)
    many = fragment(bare_offer, *(f"127.0.0.1 {port}" for port in range(1, 100)))
    with pytest.raises(RequestError):
        offer.trickled(many + "nonsense")
    assert [candidate.port for candidate in offer.trickled(many)] == list(range(2, 33))
    assert offer.trickled(many) == []


async def test_firefox_alone_is_offered_the_machines_own_address_where_no_other_machine_is_heard(
    backend, url, http, bare_offer, monkeypatch
):
    monkeypatch.setattr("voxwire.transports.webrtc.signalling.interface_addresses", lambda: ["127.0.0.5"])
    firefoxs = bare_offer.replace("o=-", "o=mozilla...THIS_IS_SDPARTA-99.0")

    async def ports(url, offer):
        answer = await http.post(f"{url}/v1/webrtc", content=offer, headers=SDP)
        return {host: int(port) for host, port in re.findall(r"(\S+) (\d+) typ host", answer.text)}

    assert set(await ports(url, bare_offer)) == {"127.0.0.1"}
    async with serving(backend, webrtc={"bind_address": "127.0.0.1"}) as strict:
        assert set(await ports(strict, firefoxs)) == {"127.0.0.1"}
    with socket.socket(type=socket.SOCK_DGRAM) as stranger, socket.socket(type=socket.SOCK_DGRAM) as own:
        place = "127.0.0.5", (await ports(url, firefoxs))["127.0.0.5"]
        for sender, address in ((stranger, "127.0.0.6"), (own, "127.0.0.5")):
            sender.bind((address, 0))
            sender.setblocking(False)
            sender.sendto(bytes(stun.Message(stun.Method.BINDING, stun.Class.REQUEST)), place)
        assert await asyncio.wait_for(asyncio.get_running_loop().sock_recv(own, 1500), 10)
        with pytest.raises(BlockingIOError):
            stranger.recv(1500)


def test_only_turn_servers_without_a_credential_get_one_from_the_secret():
    plain, fixed = {"url": "stun:127.0.0.1"}, TURN | {"username": "fixed", "credential": "own"}
    config = WebRtcConfig(ice_servers=[plain, fixed, TURN, TURN | {"username": "app"}], turn_secret="north")
    # The credentials are from: printf 1600:voxwire | openssl dgst -sha1 -hmac north -binary | base64
    assert [(server.username, server.credential) for server in ice_servers(config, 1000)] == [
        (None, None),
        ("fixed", "own"),
        ("1600:voxwire", "1tQQsGqokfdVBFvpD9p1kM7dzXk="),
        ("1600:app", "iC7Elb39PjTO/Hgo3xpZ9RK9OgQ="),
    ]


async def test_callers_get_fresh_credentials_and_never_the_secret(backend, http):
    webrtc = {"ice_servers": [TURN], "turn_secret": "31415926", "turn_credential_s": 30}
    async with serving(backend, webrtc=webrtc, api_key="key") as url:
        assert "Link" not in (await http.options(f"{url}/v1/webrtc")).headers
        before_s = time.time()
        response = await http.options(f"{url}/v1/webrtc", headers={"Authorization": "Bearer key"})
    assert before_s <= int(re.search(r'username="(\d+):voxwire"', response.headers["Link"])[1]) - 30 <= time.time() + 1
    assert response.headers["Cache-Control"] == "no-store"
    assert "31415926" not in f"{response.headers}{WebRtcConfig(**webrtc)!r}"


async def test_a_turn_server_and_a_secret_need_each_other_but_may_come_from_two_places(backend, tmp_path):
    for webrtc, cause in [({"ice_servers": [TURN]}, "needs webrtc.turn_secret"), ({"turn_secret": "a"}, "no TURN")]:
        with pytest.raises(SetupError, match=cause):
            await serving(backend, webrtc=webrtc).__aenter__()
    (file := tmp_path / "voxwire.toml").write_text('[webrtc]\nice_servers = [{ url = "turn:127.0.0.1" }]')
    assert load_config(file, {"VOXWIRE_WEBRTC_TURN_SECRET": "1e5"}, {}).webrtc.turn_secret == "1e5"
    with pytest.raises(SetupError, match=r"turn_secret(?!.*3141)"):
        load_config(file, {"VOXWIRE_WEBRTC_TURN_SECRET": "3141 5926"}, {})
