"""configs/nginx.conf, in a real nginx."""

import asyncio
import os
import shutil
import socket
import subprocess
import threading

import httpx
import pytest

from tests import ROOT
from tests.doubles import FakeBackend, levels
from tests.hosted.by_hand import check_both_sockets
from tests.production.callers import ONE, bearer, say, upload
from tests.recordings import speech_like, wav
from tests.serving import eventually, serving, wire


class Gated(FakeBackend):
    """It holds the word 9 back until it is told that the audio before it has arrived."""

    arrived = threading.Event()

    def _patch(self, stream):
        if stream.next_work.audio_s and self._word(stream) == "9":
            assert self.arrived.wait(10)
            self.arrived.clear()
        return super()._patch(stream)


@pytest.fixture
async def url(tls, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    async with serving(Gated(clones=True), api_key=ONE, data_dir=str(tmp_path / "data")) as upstream:
        site = (ROOT / "configs/nginx.conf").read_text()
        for shipped, ours in {
            "127.0.0.1:8091": upstream.removeprefix("http://"),
            "listen 443": f"listen 127.0.0.1:{port}",
            "/etc/ssl/voxwire": str(tmp_path),
            "/var/log/nginx": str(tmp_path),
        }.items():
            assert shipped in site
            site = site.replace(shipped, ours)
        temporary = "".join(f"{kind}_temp_path {tmp_path};" for kind in "client_body proxy fastcgi uwsgi scgi".split())
        top = f"daemon off; master_process off; pid {tmp_path}/pid; events {{}}"
        (tmp_path / "nginx.conf").write_text(f"{top} http {{ access_log off; {temporary}\n{site} }}")
        nginx = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
        assert nginx, "this test needs nginx: make test installs it"
        with subprocess.Popen([nginx, "-e", "stderr", "-c", tmp_path / "nginx.conf"]) as process:  # noqa: ASYNC220
            try:
                await eventually(lambda: (tmp_path / "pid").exists(), timeout_s=10)
                yield f"https://127.0.0.1:{port}"
            finally:
                process.terminate()


async def test_audio_passes_as_it_is_made_on_every_transport(url, tls, tmp_path):
    async with httpx.AsyncClient(verify=tls.trust, trust_env=False, headers=bearer(ONE), timeout=30) as http:
        async with http.stream("POST", f"{url}/v1/audio/speech", json={"input": "1 9", "response_format": "pcm"}) as r:
            pcm = b""
            async for piece in r.aiter_bytes():
                if len(pcm := pcm + piece) == 15360:
                    Gated.arrived.set()
        assert levels(pcm) == [1, 9]
        assert (await upload(http, url, content=wav(speech_like(20)))).is_success
        token = (await http.post(f"{url}/v1/tokens")).json()["token"]
    async with wire(url, f"/v1/stream?token={token}", origin=url) as client:
        await client.send("speak", text="1 9")
        await client.until("audio")
        Gated.arrived.set()
        assert (await client.until("done"))["reason"] == "complete"
    assert await say(url, "webrtc", ONE) == "complete"
    log = tmp_path / "voxwire.log"
    await eventually(lambda: "/v1/stream" in log.read_text())
    assert token not in await asyncio.to_thread(log.read_text)


async def test_the_hosted_apis_pass_and_their_keys_are_not_logged(url, tmp_path):
    await check_both_sockets(url)
    log = tmp_path / "voxwire.log"
    await eventually(lambda: "/cartesia/tts/websocket 401" in log.read_text())
    assert ONE not in await asyncio.to_thread(log.read_text)


async def test_the_longest_headers_pass(url, tls):
    asked = {"input": "word " * 169, "word_timestamps": True, **{f"{n}{'x' * 99}": 1 for n in range(99)}}
    async with httpx.AsyncClient(verify=tls.trust, trust_env=False, headers=bearer(ONE), timeout=30) as http:
        headers = (await http.post(f"{url}/v1/audio/speech", json=asked)).raise_for_status().headers
    assert len(headers["X-Word-Timestamps"]) > 7900
    assert len(headers["X-Ignored"]) > 2000
