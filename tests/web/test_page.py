"""The page at `/`, and the example agent, as a person uses them."""

import asyncio
import re
import socket
import subprocess
import sys
import wave

import pytest
from playwright.async_api import expect

from tests.conftest import ROOT
from tests.doubles import FakeBackend
from tests.hearing import transcribe, word_error_rate
from tests.recordings import wav
from tests.serving import serving
from voxwire.bench.prompts import PROMPTS

expect.set_options(timeout=30_000)


async def open_page(page, url, text=None):
    await page.goto(url)
    await expect(page.locator("#server")).to_contain_text("real time")
    if text:
        await page.fill("#text", text)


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
    await page.click("#speak")
    async with page.expect_download() as saving:
        await page.click("#download")
    with wave.open(str(await (await saving.value).path())) as wav:
        assert word_error_rate([PROMPTS[8]], [transcribe(wav.readframes(-1), wav.getframerate())]) < 0.1
    await expect(page.locator("#words .said")).to_have_text(PROMPTS[8])
    lit, openings = await page.evaluate("[[...seen.lit], [...seen.openings]]")
    assert set(lit) == {"", *PROMPTS[8].split()}
    assert len(openings) > 8
    await expect(page.locator("#stages")).to_contain_text(re.compile(r"Model \d+ ms"))
    await expect(page.locator("#latency")).to_contain_text(re.compile(r"\d+ ms"))


@pytest.mark.parametrize("transport", ["websocket", "webrtc"])
async def test_the_keyboard_speaks_and_interrupts_and_markup_stays_text(page, url, transport):
    text = '😀 <img/src=x/onerror="window.ran=1"> <b>bold</b> ' + "word " * 50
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


async def test_it_shows_only_the_models_controls_and_fits_a_phone(page, url):
    await page.set_viewport_size({"width": 360, "height": 740})
    await open_page(page, url)
    shown = await page.eval_on_selector_all("[data-option]:not([hidden])", "all => all.map(c => c.dataset.option)")
    assert shown == ["voice", "speed", "inference_timesteps"]
    assert await page.locator("#voice option").all_text_contents() == ["default", "other"]
    assert await page.evaluate("document.documentElement.scrollWidth") <= 360


async def test_it_explains_failures(page):
    async with serving(FakeBackend(), limits={"max_text_chars": 10}) as url:
        await open_page(page, url)
        await page.click("#speak")
        await expect(page.get_by_role("alert")).to_contain_text("too much text: the text has")
        await page.reload()
        await page.evaluate("delete BaseAudioContext.prototype.audioWorklet")
        await page.click("#speak")
        await expect(page.get_by_role("alert")).to_contain_text("HTTPS or localhost")
    await expect(page.locator("#server")).to_contain_text("does not answer")
    await page.select_option("#transport", "webrtc")
    await page.click("#speak")
    await expect(page.get_by_role("alert")).to_contain_text("Cannot reach voxwire")
    await expect(page.locator("#interrupt")).to_be_disabled()


async def test_the_example_agent_remembers_only_what_was_heard(page, piper_url):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    script = ROOT / "examples" / "agent" / "agent.py"
    agent = await asyncio.create_subprocess_exec(
        sys.executable, script, "--voxwire", piper_url, "--port", port, stderr=subprocess.PIPE
    )
    try:
        await agent.stderr.readuntil(b"running on")
        await page.goto(f"http://127.0.0.1:{port}")
        await page.click("text=Send")
        await expect(page.locator("#caption")).to_contain_text("reminds me")
        await page.click("text=Interrupt")
        await expect(page.locator("#history")).to_contain_text("assistant: You said: Tell me something. That reminds")
        assert "hurry" not in await page.text_content("#history")
    finally:
        agent.kill()
        await agent.wait()


async def test_voices_are_added_from_a_file_the_microphone_or_words_and_deleted(page, tmp_path):
    async def add(name):
        await page.fill("#voice-name", name)
        await page.click("#add-voice")
        await expect(page.locator("#voice-outcome")).to_contain_text(f"Added {name}.")

    backend = FakeBackend(clones=True)
    async with serving(backend, data_dir=str(tmp_path)) as url:
        await open_page(page, url, "one word")
        await page.set_input_files("#voice-file", {"name": "a.wav", "mimeType": "audio/wav", "buffer": wav()})
        await page.fill("#voice-name", "文件")
        assert not await page.eval_on_selector("#voice-form", "form => form.checkValidity()")
        await page.check("#consent")
        await add("文件")
        await page.context.grant_permissions(["microphone"])
        await page.select_option("#voice-source", "microphone")
        await page.click("#record")
        await expect(page.locator("#record")).to_have_text("Stop")
        await asyncio.sleep(3)
        await page.check("#consent")
        await add("mic")
        await page.click("#speak")
        await expect(page.locator("#words .said")).to_have_text("one word")
        recording = backend.prepared[-1]().reference
        assert 2 < recording.samples.size / recording.sample_rate < 10
        await page.select_option("#voice-source", "description")
        await page.fill("#voice-prompt", "calm")
        await add("words")
        page.on("dialog", lambda dialog: dialog.accept())
        await page.get_by_label("Delete 文件").click()
        await expect(page.locator("#voice option")).to_have_text(["default", "other", "mic", "words"])


async def test_it_asks_for_the_key_and_speaks_with_tokens(page, tmp_path):
    key, sockets = "k" * 32, []
    page.on("websocket", lambda socket: sockets.append(socket.url))
    async with serving(FakeBackend(clones=True), api_key=key, data_dir=str(tmp_path)) as url:
        await page.goto(url)
        await expect(page.locator("#server")).to_contain_text("needs its API key")
        await page.click("#speak")
        await expect(page.locator("#problem")).to_contain_text("API key is missing or wrong")
        await page.fill("#key", key)
        await expect(page.locator("#voice option")).to_have_text(["default", "other"])
        for transport in ("websocket", "webrtc"):
            await page.fill("#text", f"TONE {transport}")
            await page.select_option("#transport", transport)
            await page.click("#speak")
            await expect(page.locator("#words .said")).to_have_text(f"TONE {transport}")
    assert ("?token=" in sockets[-1], key in str(sockets)) == (True, False)
