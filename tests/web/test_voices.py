"""Adding, replacing and deleting voices on the page."""

import asyncio
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from playwright.async_api import expect

from tests.doubles import FakeBackend
from tests.recordings import encoded, speech_like, wav
from tests.serving import serving
from tests.web.pages import in_browser, open_page, speak_until_heard
from voxwire.text.language_tags import VoiceLanguage

pytestmark = in_browser

ROUTE = "/v1/audio/voices"


@pytest.fixture
def backend():
    return FakeBackend(clones=True)


async def choose(page, content=None, name="a.wav"):
    file = {"name": name, "mimeType": "audio/wav", "buffer": wav() if content is None else content}
    await page.set_input_files("#voice-file", file)
    await page.check("#consent")


async def describe(page, description="calm"):
    await page.select_option("#voice-source", "description")
    await page.fill("#voice-prompt", description)


async def add(page, name, outcome=None):
    await page.fill("#voice-name", name)
    await page.click("#add-voice")
    await expect(page.locator("#voice-outcome")).to_contain_text(outcome or f"Added “{name}”.")


async def stored(page, url):
    return {voice["name"]: voice for voice in (await (await page.request.get(url + ROUTE)).json())["uploaded_voices"]}


async def add_elsewhere(page, url, name):
    assert (await page.request.post(url + ROUTE, data={"name": name, "type": "prompt", "prompt": "theirs"})).ok


async def test_a_voice_is_replaced_only_after_a_question(page, url):
    questions, answers = [], iter([False, True, False, True])

    async def answer(dialog):
        questions.append(dialog.message.partition(" already")[0])
        await (dialog.accept() if next(answers) else dialog.dismiss())

    page.on("dialog", answer)
    await open_page(page, url)
    await choose(page)
    await add(page, "Dora")
    await describe(page)
    await add(page, "dora", "Nothing was changed.")
    assert (await stored(page, url))["Dora"]["file_size"] == len(wav())
    await add(page, "dora")

    await add_elsewhere(page, url, "Straße")  # The page has not listed this one yet.
    await describe(page, "mine")
    await add(page, "STRASSE", "Nothing was changed.")
    assert (await stored(page, url))["Straße"]["speaker_description"] == "theirs"
    await add(page, "STRASSE")
    assert list(await stored(page, url)) == ["dora", "STRASSE"]
    assert questions == ["There is a voice “Dora”"] * 2 + ["There is a voice “Straße”"] * 2


async def test_one_upload_shows_its_result_and_leaves_a_clear_form(page, url):
    uploads = asyncio.Queue()
    await page.route(
        f"**{ROUTE}", lambda route: uploads.put(route) if route.request.method == "POST" else route.fallback()
    )
    await open_page(page, url)
    await page.fill("#voice-transcript", "First words.")
    await page.fill("#voice-name", "文件\u3000一")
    await page.set_input_files("#voice-file", {"name": "a.wav", "mimeType": "audio/wav", "buffer": wav()})
    assert not await page.eval_on_selector("#voice-form", "form => form.checkValidity()")
    await page.check("#consent")
    await page.dblclick("#add-voice")
    await expect(page.locator("#add-voice")).to_have_text("Adding…")
    await (await uploads.get()).continue_()
    await expect(page.locator("#voice-outcome")).to_contain_text("Added")
    await expect(page.locator("#voice-outcome")).to_be_in_viewport(ratio=1)
    await expect(page.locator("#add-voice")).to_be_focused()
    assert uploads.empty()
    await page.unroute_all()

    await choose(page)
    await add(page, "second")
    await choose(page)
    await page.fill("#voice-transcript", "Words of a file that is not used.")
    await choose(page, name="b.wav")
    await add(page, "W" * 64)
    transcripts = {name: voice.get("ref_text") for name, voice in (await stored(page, url)).items()}
    assert transcripts == {"文件\u3000一": "First words.", "second": None, "W" * 64: None}
    await page.set_viewport_size({"width": 390, "height": 664})
    assert await page.evaluate("document.documentElement.scrollWidth") <= 390
    await page.press("#voice-name", "Control+Enter")
    assert await page.text_content("#words") == "Press Speak."


async def test_refusals_and_warnings_are_in_the_pages_words(page, url, tmp_path):
    async def refused(name, cause):
        await add(page, name, cause)
        await expect(page.locator("#voice-outcome.problem")).to_have_text(cause)

    await open_page(page, url)
    (file := tmp_path / "a.wav").write_bytes(encoded("wav", "pcm_s16le", 44100, "stereo", speech_like(60, 44100)))
    await page.set_input_files("#voice-file", file)
    await page.check("#consent")
    await refused("a", "The recording is too long: 60 s, and it must be 1 to 30 s.")
    file.write_bytes(encoded("wav", "pcm_f32le", 96000, "stereo", speech_like(15, 96000)))
    await refused("a", "That file has changed or moved since you chose it. Choose it again.")
    await page.set_input_files("#voice-file", file)
    await page.check("#consent")
    await refused("a", "The file is too large: 11 MB, and the limit is 10 MB.")
    for content, cause in (
        (b"", "That file is empty."),
        (wav(speech_like(0.998)), "The recording is too short: 0.99 s, and it must be 1 to 30 s."),
        (wav(0 * speech_like()), "The recording is silent, or far too quiet."),
    ):
        await choose(page, content)
        await refused("a", cause)

    await choose(page, wav(speech_like() + np.random.default_rng(0).normal(0, 0.1, 144_000).astype(np.float32)))
    await page.fill("#voice-transcript", "a" * 1001)
    await refused("a", "The transcript is too long: the limit is 1000 characters.")
    await page.fill("#voice-transcript", "Hello.")
    await add(page, "a", "The recording is noisy. Try a quieter place, or tick “Reduce hiss and hum”.")
    await expect(page.locator("#voice-outcome.problem")).to_have_count(0)

    await describe(page, " ")
    await refused("b", "Describe the voice first.")
    await describe(page)
    await refused(" ", "Give the voice a name.")
    await refused("..", "A name cannot be only dots.")
    await refused("a\u200bb", "A name cannot have the invisible character U+200B (zero width space).")
    for status, cause in (
        (413, "That is too large for the proxy in front of the server."),
        (502, "The server does not answer its proxy (error 502). Is it still running?"),
    ):
        await page.route(f"**{ROUTE}", lambda route, _, status=status: route.fulfill(status=status, body="<html>"))
        await refused("b", cause)


async def test_a_heard_transcript_is_offered_with_a_button(page, backend, tmp_path, monkeypatch):
    """Whisper itself is tested with the API, and is slow to import."""
    whisper = SimpleNamespace(transcribe=lambda *_: "Good morning to you.")
    monkeypatch.setitem(sys.modules, "voxwire.recognition.whisper", SimpleNamespace(Whisper=lambda _: whisper))
    async with serving(backend, data_dir=str(tmp_path), voices={"whisper": "any"}) as url:
        await open_page(page, url)
        await choose(page)
        await page.fill("#voice-transcript", "Something else.")
        await add(page, "a", "The transcript does not match")
        await page.click("text=Use that transcript")
        await expect(page.locator("#voice-outcome")).to_have_text("Added “a”.")
        assert (await stored(page, url))["a"]["ref_text"] == "Good morning to you."


async def test_the_microphone_records_a_voice_and_is_left_off(page, url, backend, microphone):
    microphone(wav(speech_like(10)))
    await open_page(page, url, "one word")
    await page.evaluate(
        """() => {
          const open = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
          window.streams = [];
          navigator.mediaDevices.getUserMedia = async (wish) => streams[streams.push(await open(wish)) - 1];
        }"""
    )
    outcome = page.locator("#voice-outcome")
    await page.select_option("#voice-source", "microphone")
    await page.eval_on_selector("#record", "button => (button.click(), button.click())")
    await expect(outcome).to_have_text("Stopped before the microphone opened.")
    await page.click("#record")
    await expect(outcome).to_have_text("Recording…")
    await asyncio.sleep(2)
    await page.get_by_role("button", name="Stop").click()
    await expect(outcome).to_have_text("Recorded.")
    assert await page.evaluate("streams.map((stream) => stream.active)") == [False, False]
    await page.check("#consent")
    await add(page, "mic")
    await speak_until_heard(page, "one word")
    recording = backend.prepared[-1]().reference
    assert 1.5 < recording.samples.size / recording.sample_rate < 10
    await page.check("#consent")
    await add(page, "again", "Record something first.")


async def test_the_list_follows_deletions_and_damage(page, url, tmp_path):
    await add_elsewhere(page, url, "damaged")
    (record,) = (tmp_path / "data/voices").iterdir()
    for name in ("gone", "mine"):
        await add_elsewhere(page, url, name)
    await open_page(page, url)
    await page.select_option("#voice", "gone")
    await page.request.delete(f"{url}{ROUTE}/gone")
    record.write_text("{")
    await expect(page.locator("#voice option")).to_have_text(["default", "other", "mine"])
    await expect(page.locator("#stored-warnings")).to_contain_text(f"{record.name} is damaged")
    await expect(page.locator("#problem")).to_have_text("The voice “gone” is no longer there, so “default” is chosen.")
    page.on("dialog", lambda dialog: dialog.accept())
    await page.get_by_label("Delete mine").click()
    await expect(page.locator("#voice option")).to_have_text(["default", "other"])


async def test_a_voice_is_shown_with_its_language_and_previewed_in_it(page, backend):
    languages = {"default": VoiceLanguage.of("en_US"), "other": VoiceLanguage.of("ru_RU")}
    backend.capabilities = replace(backend.capabilities, voice_languages=languages)
    async with serving(backend) as url:
        await open_page(page, url, "My own text.")
        await expect(page.locator("#voice option")).to_have_text(["default (en-US)", "other (ru-RU)"])
        await page.select_option("#voice", "other")
        await page.click("#preview")
        await expect(page.locator("#words .said")).to_contain_text("русский")
        await expect(page.locator("#text")).to_have_value("My own text.")
    assert backend.options[-1][0] == "other"
