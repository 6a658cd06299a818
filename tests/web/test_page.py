"""Speaking on the page at `/`, as a person does it."""

import re
import wave

import numpy as np
import pytest
from playwright.async_api import expect

from tests.doubles import PATCH_S, FakeBackend, words
from tests.hearing import assert_says
from tests.serving import eventually, health, serving
from tests.web.pages import OTHER_HOST, in_browser, open_page, speak_until_heard
from voxwire.tools.bench.prompts import PROMPTS

pytestmark = in_browser


@pytest.mark.parametrize(("transport", "trickles"), [("websocket", True), ("webrtc", False)])
async def test_it_speaks_moves_its_lips_and_saves_a_wav(page, piper_url, transport, trickles):
    await open_page(page, piper_url, PROMPTS[8])
    await page.select_option("#transport", transport)
    await page.set_checked("#trickle", trickles)
    await page.evaluate(
        """window.seen = {lit: new Set(), openings: new Set()};
        new MutationObserver(() => {
          seen.lit.add(document.querySelector("#words mark")?.textContent ?? "");
          seen.openings.add(Math.round(document.querySelector("#mouth").getBBox().height));
        }).observe(document.querySelector(".stage"), {subtree: true, childList: true, attributes: true});"""
    )
    at_rest = await page.get_attribute("#mouth", "d")
    await page.click("#speak")
    await expect(page.locator("#download")).to_be_enabled()
    async with page.expect_download() as saving:
        await page.click("#download")
    with wave.open(str(await (await saving.value).path())) as wav:
        assert_says(PROMPTS[8], wav.readframes(-1), sample_rate=wav.getframerate())
    await expect(page.locator("#words .said")).to_have_text(PROMPTS[8])
    lit, openings = await page.evaluate("[[...seen.lit], [...seen.openings]]")
    assert set(lit) == {"", *PROMPTS[8].split()}
    assert len(openings) > 8
    await eventually(lambda: page.evaluate("!waitingFrames"))
    assert await page.get_attribute("#mouth", "d") == at_rest
    await expect(page.locator("#stages")).to_contain_text(re.compile(r"Model \d+ ms"))
    await expect(page.locator("#latency")).to_contain_text(re.compile(r"\d+ ms"))


@pytest.mark.parametrize("transport", ["websocket", "webrtc"])
async def test_the_keyboard_speaks_and_interrupts_and_markup_stays_text(page, url, transport):
    text = '😀 <img/src=x/onerror="window.ran=1"> <b>bold</b> ' + "word. " * 50
    await open_page(page, url, text)
    await page.select_option("#transport", transport)
    for _ in range(2):  # The second press replaces the first.
        await page.keyboard.press("Control+Enter")
        await expect(page.locator("#words .said")).to_have_text("")
        await expect(page.locator("#words .said")).to_contain_text("</b> word")
    await page.keyboard.press("Escape")
    await expect(page.locator("#outcome")).to_have_text("Interrupted after “word”.")
    assert await page.text_content("#words") == text
    assert 4 <= len((await page.text_content("#words .said")).split()) < 30
    assert await page.evaluate("[window.ran, document.querySelectorAll('#words img, #words b').length]") == [None, 0]


async def test_the_download_after_an_interruption_is_what_was_heard(page, url):
    await open_page(page, url, "50 " * 40)
    await speak_until_heard(page, "50 50 50")
    await page.click("#interrupt")
    await expect(page.locator("#outcome")).to_contain_text("Interrupted after")
    async with page.expect_download() as saving:
        await page.click("#download")
    with wave.open(str(await (await saving.value).path())) as wav:
        seconds = np.count_nonzero(np.frombuffer(wav.readframes(wav.getnframes()), "<i2")) / wav.getframerate()
    assert int(seconds / PATCH_S) == len((await page.text_content("#words .said")).split())
    await page.keyboard.press("Control+Enter")
    await expect(page.locator("#speak")).to_be_focused()


async def test_the_first_packet_is_this_utterances_own_once_it_sounds(page, url):
    await open_page(page, url, "DRAG")
    await page.click("#speak")
    await expect(page.locator("#stages")).to_contain_text(re.compile(r"Model 1\d{3} ms"))
    slow = await page.text_content("#first-packet")
    await page.fill("#text", words(600))
    await speak_until_heard(page, "Go on")
    assert re.fullmatch(r"\d+ ms", figure := await page.text_content("#first-packet"))
    assert figure != slow
    assert int((await page.text_content("#to-ear")).removesuffix(" ms")) > int(figure.removesuffix(" ms"))


async def test_the_speed_has_a_label_that_matches_it_after_back(page, url):
    await open_page(page, url)
    await page.get_by_role("slider", name="Speed").fill("1.5")
    await page.goto(f"{url}/health")
    await page.go_back()
    await expect(page.locator("#speed")).to_have_value("1.5")
    await expect(page.locator("#speed-shown")).to_have_text("2.83×")


async def test_it_shows_only_the_models_controls_and_fits_a_phone(page, url):
    await page.set_viewport_size({"width": 390, "height": 664})
    await open_page(page, url, words(20))
    shown = await page.eval_on_selector_all("[data-option]:not([hidden])", "all => all.map(c => c.dataset.option)")
    assert shown == ["voice", "speed", "inference_timesteps"]
    await expect(page.locator("#voice option")).to_have_text(["default", "other"])
    await speak_until_heard(page, "Go")
    for part in ("#face", "#words", "#interrupt"):
        await expect(page.locator(part)).to_be_in_viewport(ratio=1)
    await page.set_viewport_size({"width": 360, "height": 740})
    assert await page.evaluate("document.documentElement.scrollWidth") <= 360


async def test_it_explains_refusals(page, url):
    problem = page.get_by_role("alert")
    await open_page(page, url, "😀" + "a" * 9 + "some text " * 15_575)
    for trickles in (True, False):
        await page.set_checked("#trickle", trickles)
        await page.click("#speak")
        await expect(problem).to_have_text("The text is too long: 155,760 characters, and the limit is 100,000.")
    await page.fill("#text", "CRASH")
    await page.click("#speak")
    await expect(problem).to_contain_text("The server failed: the model failed")
    await open_page(page, url.replace("127.0.0.1", OTHER_HOST))
    await page.click("#speak")
    await expect(problem).to_contain_text("HTTPS or localhost")
    await expect(page.locator("#interrupt")).to_be_disabled()


async def test_leaving_a_call_hangs_up_with_no_refusal(page, url, caplog):
    async def is_hung_up():
        return (await health(url))["calls"] == 0

    caplog.set_level("INFO")
    await open_page(page, url, words(5))
    for leave in (lambda: speak_until_heard(page, "Go"), page.reload):
        await page.select_option("#transport", "webrtc")
        await speak_until_heard(page, "Go")
        await page.select_option("#transport", "websocket")
        await leave()
        await eventually(is_hung_up, timeout_s=5)
    assert "refusal" not in caplog.text


async def test_it_follows_the_key_and_speaks_with_tokens(page, tmp_path):
    key, sockets = "k" * 32, []
    header, problem, voices = page.locator("#server"), page.locator("#problem"), page.locator("#voice option")
    page.on("websocket", lambda socket: sockets.append(socket.url))
    async with serving(FakeBackend(clones=True), api_key=key, data_dir=str(tmp_path)) as url:
        await page.goto(url)
        await expect(header).to_have_text("This server needs its API key.")
        await page.click("#speak")
        await expect(problem).to_have_text("This server needs its API key.")
        for typed, cause in (("wrong", "That API key is wrong."), (f"{key}\u200b", "invisible character (U+200B)")):
            await page.fill("#key", typed)
            await expect(header).to_contain_text(cause)
            await page.click("#speak")
            await expect(problem).to_contain_text(cause)
        await page.fill("#key", key)
        await expect(voices).to_have_text(["default", "other"])
        await expect(problem).to_be_hidden()
        for transport in ("websocket", "webrtc"):
            await page.fill("#text", f"TONE {transport}")
            await page.select_option("#transport", transport)
            await page.click("#speak")
            await expect(page.locator("#words .said")).to_have_text(f"TONE {transport}")
        await page.fill("#key", "")
        await expect(header).to_have_text("This server needs its API key.")
        await expect(voices).to_have_count(0)
    assert ("?token=" in sockets[-1], key in str(sockets)) == (True, False)


async def test_it_shows_what_will_be_spoken_as_text(page, url):
    await open_page(page, url, 'One. <sub alias="&lt;i&gt;two">2</sub>.')
    await page.click("#spoken summary")
    await expect(page.locator("#spoken li")).to_have_text(["One.", "<i>two."])
    await page.fill("#text", '<break time="soon"/>')
    await expect(page.locator("#spoken-note")).to_contain_text("break must have a time")
    await expect(page.locator("#spoken li")).to_have_count(0)
