"""One browser serves every test here, so they all run in the session's event loop, with `pytestmark = in_browser`.

It is Chromium, or Firefox with TEST_BROWSER=firefox. A test marked `in_both_browsers` runs in each.
"""

import asyncio
import contextlib
import json
import os
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import pytest_asyncio
from playwright.async_api import async_playwright, expect

from tests.serving import serving
from tests.web.firefox import SoundCard, launch_firefox
from tests.web.pages import OTHER_HOST
from tests.web.processes import ServerProcess
from voxwire.tools.measure.chromium import launch_chromium

expect.set_options(timeout=30_000)

FLAGS = [
    "--use-fake-ui-for-media-stream",
    # All pages share one process, which has its fonts loaded and Playwright's scripts compiled.
    "--renderer-process-limit=1",
    "--disable-site-isolation-trials",
]


class Browsers:
    """Starts each browser when a test first needs it. Its microphone plays `recording` once, whenever it is opened."""

    def __init__(self, playwright, folder, stack):
        self._playwright, self._folder, self._stack, self._started = playwright, folder, stack, {}
        self.recording, self.sound_card = folder / "microphone.wav", SoundCard(folder)

    async def get(self, name):
        if name not in self._started:
            browser = await {"chromium": self._chromium, "firefox": self._firefox}[name]()
            self._stack.push_async_callback(browser.close)
            context = await browser.new_context(viewport={"width": 1280, "height": 800})
            await context.new_page()  # It keeps the window and the process between the tests' own pages.
            self._started[name] = browser
        return self._started[name]

    async def _chromium(self):
        microphone = "--use-fake-device-for-media-stream", f"--use-file-for-fake-audio-capture={self.recording}%noloop"
        return await launch_chromium(self._playwright, *microphone, *FLAGS, local_name=OTHER_HOST)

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
async def microphone(browsers, browser):
    """The page's microphone. Give it a WAV file's bytes, which play from the moment that the page opens it."""
    feeds = []

    def will_hear(wav_bytes):
        browsers.recording.write_bytes(wav_bytes)
        if browser.browser_type.name == "firefox":
            feeds.append(asyncio.create_task(browsers.sound_card.feed(browsers.recording)))

    yield will_hear
    for feed in feeds:
        feed.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await feed


@pytest_asyncio.fixture(loop_scope="session")
async def page(browser):
    """A script's error, or a request to another machine, fails the test."""
    problems, hosts = [], ("127.0.0.1", "localhost", OTHER_HOST, None)
    page = await browser.contexts[0].new_page()
    page.on("pageerror", lambda error: problems.append(error))
    page.on("request", lambda request: urlsplit(request.url).hostname in hosts or problems.append(request.url))
    yield page
    await page.close()
    assert not problems


@pytest_asyncio.fixture(loop_scope="session")
async def url(backend, tmp_path):
    """Without `bind_address`, a call from Firefox would listen on the machine's other addresses too."""
    async with serving(backend, data_dir=str(tmp_path / "data"), webrtc={"bind_address": "127.0.0.1"}) as url:
        yield url
    assert not backend.streams


@pytest_asyncio.fixture(loop_scope="session")
async def process(spare_port):
    server = ServerProcess(spare_port)
    yield server
    await server.kill()


@pytest.fixture(scope="session")
def packages():
    """The folder that holds `node_modules`."""
    here = Path(__file__).parent
    for name, version in json.loads((here / "package.json").read_text())["dependencies"].items():
        about = here / "node_modules" / name / "package.json"
        if not about.exists() or json.loads(about.read_text())["version"] != version:
            flags = ["--no-package-lock", "--ignore-scripts", "--no-audit", "--no-fund"]
            subprocess.run(["npm", "install", *flags], cwd=here, check=True)
    return here
