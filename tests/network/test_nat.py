"""Calls from Chromium, with voxwire.js, to a server that is behind a NAT, as the caller is. coturn stands between."""

import asyncio
import contextlib
import json
import os
import subprocess
import sys

import pytest
import pytest_asyncio

from tests import ROOT
from voxwire.base.errors import SetupError
from voxwire.tools.network.browser import callers_browser
from voxwire.tools.network.hosts import NetworkHost
from voxwire.tools.network.internet import FORWARDED_UDP_PORTS, SERVER_PUBLIC, TURN_ADDRESS, small_internet

pytestmark = [
    pytest.mark.asyncio(loop_scope="module"),
    pytest.mark.xdist_group("processes"),
    pytest.mark.skipif(sys.platform != "linux", reason="only Linux has network namespaces"),
]

SECRET, KEY = "shared-with-coturn", "a-key-that-is-too-long-to-be-guessed"
STUN, TURN = {"url": f"stun:{TURN_ADDRESS}"}, {"url": f"turn:{TURN_ADDRESS}"}
TURN_OVER_TCP = {"url": f"turn:{TURN_ADDRESS}?transport=tcp"}
SERVERS = {
    "bare": {},
    "forwarded": {"public_address": SERVER_PUBLIC, "udp_ports": FORWARDED_UDP_PORTS},
    "stun": {"ice_servers": [STUN]},
    "turn": {"ice_servers": [STUN, TURN, TURN_OVER_TCP], "turn_secret": SECRET},
    "wrong secret": {"ice_servers": [STUN, TURN], "turn_secret": "another"},
}
PORTS = {name: 8000 + index for index, name in enumerate(SERVERS)}

# Resolves to how the call went. With `giveUpMs`, a call that has not connected by then has failed.
CALL = """async ({ key, giveUpMs }) => {
  const { connect } = await import("/voxwire.js");
  const issued = await fetch("/v1/tokens", { method: "POST", headers: { Authorization: `Bearer ${key}` } });
  const connecting = connect({ transport: "webrtc", token: (await issued.json()).token });
  if (giveUpMs) {
    connecting.catch(() => {});
    while (!peers[0]?.remoteDescription) await new Promise((resolve) => setTimeout(resolve, 20));
    await new Promise((resolve) => setTimeout(resolve, giveUpMs));
    return peers[0].iceConnectionState;
  }
  const client = await connecting;
  const { reason } = await client.speak("TONE TONE TONE").done;
  const report = await peers[0].getStats();
  const of = (type) => [...report.values()].find((stats) => stats.type === type);
  const pair = report.get(of("transport").selectedCandidatePairId);
  const [local, remote] = [report.get(pair.localCandidateId), report.get(pair.remoteCandidateId)];
  await client.close();
  return { reason, local, remote, audio: of("inbound-rtp") };
}"""

DIAL = """async (key) => {
  const { connect } = await import("/voxwire.js");
  const issued = await fetch("/v1/tokens", { method: "POST", headers: { Authorization: `Bearer ${key}` } });
  window.client = await connect({ transport: "webrtc", token: (await issued.json()).token });
}"""
# Chromium discards the copy of each frame that has arrived itself. A few more may be waiting in its buffer.
SPEAK_UNTIL_FEC_IS_PLAYED = """async () => {
  const [receiver] = peers[0].getReceivers();
  client.speak("TONE 0 ".repeat(100));
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, 100));
    const audio = [...(await receiver.getStats()).values()].find((stats) => stats.type === "inbound-rtp");
    const played = audio?.fecPacketsReceived - audio?.fecPacketsDiscarded;
    if (played > 8 && receiver.jitterBufferTarget) return receiver.jitterBufferTarget;
  }
}"""


@pytest.fixture(scope="module")
def internet():
    try:
        with contextlib.ExitStack() as stack:
            NetworkHost(stack)
    except SetupError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(error))
    with small_internet() as internet:
        internet.start_turn(SECRET)
        settings = [
            {"host": "0.0.0.0", "port": PORTS[name], "api_key": KEY, "webrtc": webrtc}
            for name, webrtc in SERVERS.items()
        ]
        command = sys.executable, "-m", "tests.network.servers", json.dumps(settings)
        assert internet.server.start(*command, cwd=ROOT, stdout=subprocess.PIPE).stdout.readline() == "ready\n"
        yield internet


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def chromium(internet):
    async with callers_browser(internet) as browser:
        yield browser


async def call(chromium, server, give_up_ms=None):
    page = await chromium.new_page()
    await page.goto(f"http://{SERVER_PUBLIC}:{PORTS[server]}/health")
    try:
        outcome = await page.evaluate(CALL, {"key": KEY, "giveUpMs": give_up_ms})
    finally:
        await page.close()
    if give_up_ms:
        return outcome
    assert outcome["reason"] == "complete"
    assert outcome["audio"]["totalAudioEnergy"] > 0.01
    return outcome["local"], outcome["remote"]


async def test_a_public_address_reaches_a_caller_behind_any_nat(internet, chromium):
    internet.set_callers_router(is_symmetric=True)
    _, remote = await call(chromium, "forwarded")
    assert (remote["address"], remote["candidateType"]) == (SERVER_PUBLIC, "host")
    assert FORWARDED_UDP_PORTS[0] <= remote["port"] <= FORWARDED_UDP_PORTS[1]


async def test_stun_and_a_trickled_candidate_open_both_nats(internet, chromium):
    internet.set_callers_router()
    _, remote = await call(chromium, "stun")
    assert (remote["address"], remote["candidateType"]) == (SERVER_PUBLIC, "srflx")


async def test_turn_crosses_a_symmetric_nat_where_stun_or_a_wrong_secret_cannot(internet, chromium):
    internet.set_callers_router(is_symmetric=True)
    failing = (call(chromium, server, give_up_ms=2000) for server in ("bare", "stun", "wrong secret"))
    ends, *states = await asyncio.gather(call(chromium, "turn"), *failing)
    assert "relay" in [end["candidateType"] for end in ends]
    assert states == ["checking"] * 3


async def test_turn_over_tcp_reaches_a_caller_who_has_no_udp(internet, chromium):
    internet.set_callers_router(blocks_udp=True)
    local, _ = await call(chromium, "turn")
    assert local["relayProtocol"] == "tcp"


async def test_chromium_plays_the_copy_of_a_lost_frame_and_lengthens_its_buffer_for_it(internet, chromium):
    internet.set_callers_router()
    async with await chromium.new_page() as page:
        await page.goto(f"http://{SERVER_PUBLIC}:{PORTS['forwarded']}/health")
        await page.evaluate(DIAL, KEY)
        assert await page.evaluate("peers[0].getReceivers()[0].jitterBufferTarget") is None
        internet.set_callers_router(loss_percent=20)
        async with asyncio.timeout(60):
            assert await page.evaluate(SPEAK_UNTIL_FEC_IS_PLAYED) == 60
