"""One browser serves every test here, so they all run in the session's event loop, with `pytestmark = in_browser`.

It is Chromium, or Firefox with TEST_BROWSER=firefox. A test marked `in_both_browsers` runs in each.
"""

import asyncio
import contextlib
import os
import shutil
from urllib.parse import urlsplit

import pytest_asyncio
from playwright.async_api import async_playwright, expect

from tests.serving import serving
from tests.web.firefox import SoundCard, launch_firefox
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


class Browsers:
    """Starts each browser when a test first needs it. Its microphone plays `recording` once, whenever it is opened."""

    def __init__(self, playwright, folder, stack):
        self._playwright, self._folder, self._stack, self._started = playwright, folder, stack, {}
        self.recording, self.sound_card = folder / "microphone.wav", SoundCard(folder)

    async def get(self, name):
        if name not in self._started:
            self._started[name] = await {"chromium": self._chromium, "firefox": self._firefox}[name]()
            self._stack.push_async_callback(self._started[name].close)
        return self._started[name]

    async def _chromium(self):
        """The Chromium named by CHROMIUM or found on PATH, and otherwise Playwright's own."""
        names = (os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome")
        return await self._playwright.chromium.launch(
            executable_path=next(filter(None, map(shutil.which, names)), None),
            args=[*FLAGS, f"--use-file-for-fake-audio-capture={self.recording}%noloop"],
        )

    async def _firefox(self):
        await self._stack.enter_async_context(self.sound_card.running())
        return await launch_firefox(self._playwright, self.sound_card, self._folder)


@pytest_asyncio.fixture(scope="session", loop_scope="session")
async def browsers(tmp_path_factory):
    async with async_playwright() as playwright, contextlib.AsyncExitStack() as stack:
        yield Browsers(playwright, tmp_path_factory.mktemp("web"), stack)


@pytest_asyncio.fixture(loop_scope="session")
async def browser(browsers, request):
    return await browsers.get(getattr(request, "param", os.environ.get("TEST_BROWSER", "chromium")))


@pytest_asyncio.fixture(loop_scope="session")
async def microphone(browsers, browser, page):
    """Allows the page a microphone. Give it a WAV file's bytes, which play from the moment that the page opens it."""
    feeds = []

    def will_hear(wav_bytes):
        browsers.recording.write_bytes(wav_bytes)
        if browser.browser_type.name == "firefox":
            feeds.append(asyncio.create_task(browsers.sound_card.feed(browsers.recording)))

    if browser.browser_type.name == "chromium":
        await page.context.grant_permissions(["microphone"])
    yield will_hear
    for feed in feeds:
        feed.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await feed


@pytest_asyncio.fixture(loop_scope="session")
async def page(browser):
    """A script's error, or a request to another machine, fails the test."""
    problems, hosts = [], ("127.0.0.1", "localhost", OTHER_HOST, None)
    page = await browser.new_page(viewport={"width": 1280, "height": 800})
    page.on("pageerror", lambda error: problems.append(error))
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
