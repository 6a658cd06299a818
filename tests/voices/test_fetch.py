"""Only our own server on loopback is ever connected to. Other addresses meet only the pure check."""

import asyncio
import base64
from urllib.parse import parse_qs, quote, urlsplit

import pytest

from voxwire.base.errors import RequestError
from voxwire.voices.fetch import Fetcher, is_allowed


@pytest.fixture
async def site():
    async def answer(reader, writer):
        head = (await reader.readuntil(b"\r\n\r\n")).decode()
        target = urlsplit(head.split()[1])
        site.requests.append((writer.get_extra_info("sockname")[0], head))
        if target.path == "/slow":
            await reader.read()
        elif target.path == "/go":
            writer.write(
                f"HTTP/1.1 302 Found\r\nLocation: {parse_qs(target.query).get('to', ['/go'])[0]}\r\n\r\n".encode()
            )
        else:
            body = {"/clip": b"sound", "/huge": bytes(11_000_000)}.get(target.path)
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n" + body if body else b"HTTP/1.1 404 No\r\n\r\n")
        writer.close()

    site = await asyncio.start_server(answer, "127.0.0.1", 0)
    site.port, site.requests = site.sockets[0].getsockname()[1], []
    async with site, await asyncio.start_server(answer, "127.0.0.2", site.port):
        yield site


async def resolve(host):
    return {"listed.test": ["127.0.0.1"], "inner.test": ["127.0.0.2"], "both.test": ["127.0.0.1", "127.0.0.2"]}[host]


def fetcher(allowed=("127.0.0.1/32",), resolver=resolve, timeout_s=20):
    return Fetcher(allowed, timeout_s, resolver)


async def test_a_listed_address_is_fetched_through_redirects_under_its_own_name(site):
    assert await fetcher().fetch(f"http://listed.test:{site.port}/go?to=/clip") == b"sound"
    assert f"Host: listed.test:{site.port}" in site.requests[1][1]


async def test_loopback_is_refused_unless_listed(site):
    with pytest.raises(RequestError, match="private address"):
        await fetcher(allowed=()).fetch(f"http://listed.test:{site.port}/clip")
    assert not site.requests


@pytest.mark.parametrize("host", ["inner.test", "both.test"])
async def test_every_redirect_is_checked(site, host):
    with pytest.raises(RequestError, match="private address"):
        await fetcher().fetch(f"http://listed.test:{site.port}/go?to=http://{host}:{site.port}/clip")
    assert [address for address, _ in site.requests] == ["127.0.0.1"]


async def test_a_name_that_changes_its_address_reaches_only_the_one_checked(site):
    answers = iter([["127.0.0.1"], ["127.0.0.2"]])

    async def fickle(_):
        return next(answers)

    assert await fetcher(resolver=fickle).fetch(f"http://fickle.test:{site.port}/clip") == b"sound"
    assert [address for address, _ in site.requests] == ["127.0.0.1"]


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("/go", "redirects more than 3"),
        ("/huge", "over the limit"),
        ("/gone", "answered 404"),
        ("/go?to=file:///clip", "never a path"),
    ],
)
async def test_limits(site, path, cause):
    with pytest.raises(RequestError, match=cause):
        await fetcher().fetch(f"http://listed.test:{site.port}{path}")


async def test_a_slow_server_is_given_up_on(site):
    with pytest.raises(RequestError, match=r"within 0\.3 s"):
        await fetcher(timeout_s=0.3).fetch(f"http://listed.test:{site.port}/slow")


async def test_a_path_is_never_read(tmp_path):
    (file := tmp_path / "clip.wav").write_bytes(b"sound")
    for uri in (str(file), file.as_uri()):
        with pytest.raises(RequestError, match="never a path"):
            await fetcher().fetch(uri)


def test_which_addresses_count_as_private():
    private = "10.0.0.1 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 0.0.0.0 224.0.0.1 ::1 :: fe80::1 fc00::1 fec0::1"
    wrapped = "::ffff:10.0.0.1 2002:a00:1:: 64:ff9b::a00:1"
    assert [address for address in f"{private} {wrapped}".split() if is_allowed(address, [])] == []
    assert all(is_allowed(address, ["10.1.0.0/16"]) for address in ("93.184.216.34", "2606:2800::1", "10.1.2.3"))


async def test_data_uris_as_tools_write_them():
    content = bytes(range(256)) * 2
    spellings = [base64.b64encode(content), base64.encodebytes(content), base64.urlsafe_b64encode(content).rstrip(b"=")]
    for digits in [*(spelling.decode() for spelling in spellings), quote(spellings[0])]:
        assert await fetcher().fetch(f"data:audio/webm;codecs=opus;base64,{digits}") == content
    with pytest.raises(RequestError, match="not valid base64"):
        await fetcher().fetch("data:audio/wav;base64,????")
