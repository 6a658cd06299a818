import os
import shutil
from urllib.parse import urlsplit

import pytest
from playwright.async_api import async_playwright

FLAGS = [
    "--disable-background-networking",
    "--disable-quic",
    "--use-fake-device-for-media-stream",
    "--allow-loopback-in-peer-connection",
    "--disable-features=WebRtcHideLocalIpsWithMdns",  # or it announces itself by multicast
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]


@pytest.fixture
async def page():
    """With the Chromium named by CHROMIUM or found on PATH, and otherwise Playwright's own."""
    names = (os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome")
    problems = []
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(
            executable_path=next(filter(None, map(shutil.which, names)), None), args=FLAGS
        )
        page = await browser.new_page(viewport={"width": 1100, "height": 760})
        page.on("pageerror", problems.append)
        page.on(
            "request", lambda r: urlsplit(r.url).hostname in ("127.0.0.1", "localhost", None) or problems.append(r.url)
        )
        yield page
        await browser.close()
    assert not problems
