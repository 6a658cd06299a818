"""Runs Chromium on the caller's host of a small internet. It needs Playwright, from the `dev` extra."""

import contextlib
from collections.abc import AsyncIterator

from playwright.async_api import BrowserContext, async_playwright

from voxwire.tools.measure.chromium import find_chromium
from voxwire.tools.network.internet import SmallInternet

_FLAGS = ["--no-proxy-server", "--disable-background-networking", "--autoplay-policy=no-user-gesture-required"]
# voxwire.js keeps its peer connections to itself, and their statistics are wanted here.
_KEEP_PEERS = """window.peers = [];
window.RTCPeerConnection = class extends RTCPeerConnection {
  constructor(settings) { super(settings); peers.push(this); }
};"""


@contextlib.asynccontextmanager
async def callers_browser(internet: SmallInternet) -> AsyncIterator[BrowserContext]:
    """Each page lists its peer connections in `peers`."""
    async with async_playwright() as playwright:
        path = find_chromium() or playwright.chromium.executable_path
        launcher = internet.caller.launcher(path, internet.folder)
        async with await playwright.chromium.launch(executable_path=launcher, args=_FLAGS) as browser:
            context = await browser.new_context()
            await context.add_init_script(_KEEP_PEERS)
            yield context
