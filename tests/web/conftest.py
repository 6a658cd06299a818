"""One browser serves every test here, so they all run in the session's event loop, with `pytestmark = in_browser`."""

import os
import shutil
from urllib.parse import urlsplit

import pytest_asyncio
from playwright.async_api import async_playwright, expect

from tests.serving import serving
from tests.web.pages import OTHER_HOST
from tests.web.processes import ServerProcess

expect.set_options(timeout=30_000)

FLAGS = [
    "--disable-background-networking",
    "--disable-quic",
    "--use-fake-device-for-media-stream",
    "--allow-loopback-in-peer-connection",
    "--disable-features=WebRtcHideLocalIpsWithMdns",  # or it announces itself by multicast
    f"--host-resolver-rules=MAP {OTHER_HOST} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]


@pytest_asyncio.fixture(scope="session", loop_scope="session")
async def browser():
    """The Chromium named by CHROMIUM or found on PATH, and otherwise Playwright's own."""
    names = (os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(
            executable_path=next(filter(None, map(shutil.which, names)), None), args=FLAGS
        )
        yield browser
        await browser.close()


@pytest_asyncio.fixture(loop_scope="session")
async def page(browser):
    """A script's error, or a request to another machine, fails the test."""
    problems, hosts = [], ("127.0.0.1", "localhost", OTHER_HOST, None)
    page = await browser.new_page(viewport={"width": 1280, "height": 800})
    page.on("pageerror", problems.append)
    page.on("request", lambda request: urlsplit(request.url).hostname in hosts or problems.append(request.url))
    yield page
    await page.close()
    assert not problems


@pytest_asyncio.fixture(loop_scope="session")
async def url(backend, tmp_path):
    async with serving(backend, data_dir=str(tmp_path / "data")) as url:
        yield url
    assert not backend.streams


@pytest_asyncio.fixture(loop_scope="session")
async def process():
    server = ServerProcess()
    yield server
    await server.kill()
