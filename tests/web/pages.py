"""Steps that the tests of the page share."""

import sys

import pytest
from playwright.async_api import expect

in_browser = pytest.mark.asyncio(loop_scope="session")
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="Firefox's sound card is PulseAudio")
in_both_browsers = pytest.mark.parametrize(
    "browser", ["chromium", pytest.param("firefox", marks=on_linux)], indirect=True
)
OTHER_HOST = "elsewhere"  # The browser takes it for another machine, and finds it on loopback.
# With no GPU, drawing the face 60 times a second would be most of a test's CPU time.
FEWER_FRAMES = """() => {
  const requestFrame = requestAnimationFrame;
  window.waitingFrames = 0;
  window.requestAnimationFrame = (draw) => {
    waitingFrames++;
    setTimeout(() => requestFrame((nowMs) => (draw(nowMs), waitingFrames--)), 80);
  };
}"""


async def open_page(page, url, text=None):
    await page.goto(url)
    await page.evaluate(FEWER_FRAMES)
    await expect(page.locator("#server")).to_contain_text("real time")
    if text:
        await page.fill("#text", text)


async def speak_until_heard(page, beginning):
    await page.click("#speak")
    await expect(page.locator("#words .said")).to_contain_text(beginning)
