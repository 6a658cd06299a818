"""What the page says while the server starts, stops or dies."""

import re

from playwright.async_api import expect

from tests.doubles import words
from tests.web.pages import in_browser, open_page, speak_until_heard

pytestmark = in_browser

DOWN = "The server does not answer. Is it still running?"
LOST = f"The connection was lost. {DOWN}"


async def test_a_server_that_goes_silent_with_its_socket_open_is_reported(page, url):
    await open_page(page, url, words(60))
    await speak_until_heard(page, "Go")
    await page.route("**/health", lambda route: route.abort("timedout"))
    await expect(page.get_by_role("alert")).to_have_text(DOWN)
    await page.unroute_all()
    await expect(page.get_by_role("alert")).to_be_hidden()


async def test_the_page_follows_the_server_through_a_start_a_death_and_a_stop(page, process):
    header, problem = page.locator("#server"), page.get_by_role("alert")

    async def speaking_says(state):
        await expect(header).to_have_text(state)
        for transport in ("webrtc", "websocket"):
            await page.select_option("#transport", transport)
            await page.click("#speak")
            await expect(problem).to_have_text(state)
            await expect(page.locator("#interrupt")).to_be_disabled()

    await process.start()
    await page.goto(process.url)
    await speaking_says("The server is still starting.")
    await process.warm()
    await expect(problem).to_be_hidden()

    # The whole utterance has arrived, and most of it is still to be played.
    await page.fill("#text", words(8))
    await speak_until_heard(page, "Go")
    await expect(page.locator("#stages")).to_contain_text(re.compile(r"Queue \d+ ms"))
    await process.kill()
    await expect(problem).to_have_text(LOST)
    await speaking_says(DOWN)

    await process.start()
    await expect(problem).to_have_text("The server is still starting.")
    await process.warm()
    await page.fill("#text", words(60))
    await page.select_option("#transport", "webrtc")
    await speak_until_heard(page, "Go")
    other_page = await page.context.new_page()
    await other_page.goto(process.url)
    await other_page.fill("#text", words(60))
    await speak_until_heard(other_page, "Go")
    process.stop()
    await expect(header).to_have_text("The server is stopping.")
    await other_page.click("#speak")
    await expect(other_page.get_by_role("alert")).to_contain_text("The server is stopping.")
    await other_page.close()

    await expect(problem).to_be_hidden()  # The call goes on while the server drains.
    await process.kill()
    await expect(problem).to_have_text(LOST, timeout=10_000)  # Chromium alone takes 17 s.
    await expect(page.locator("#interrupt")).to_be_disabled()
