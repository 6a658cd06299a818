"""The user interrupts by speaking, with a recording as the browser's microphone."""

import functools

import httpx
import numpy as np
import pytest
from playwright.async_api import expect
from pytest import approx

from tests.recordings import samples_in, wav
from tests.web.firefox import DEVICE_RATE
from tests.web.pages import OTHER_HOST, in_both_browsers, in_browser, open_page, speak_until_heard
from tests.web.playing import play, stretches, transports

pytestmark = in_browser

SENTENCE = "Hold on a moment, I would like to ask you something else."


@pytest.fixture(scope="module")
def recording(piper_url):
    """Makes a WAV file of texts, which Piper speaks, and of silences, which are given in seconds."""

    @functools.cache
    def sound(part):
        if not isinstance(part, str):
            return np.zeros(round(48000 * part), np.float32)
        body = {"input": part, "seed": 1, "sample_rate": 48000}
        return samples_in(httpx.post(f"{piper_url}/v1/audio/speech", json=body, trust_env=False, timeout=60).content)[0]

    return lambda *parts: wav(np.concatenate([sound(part) for part in parts]))


@in_both_browsers
@transports
async def test_a_short_sound_pauses_speech_and_a_sentence_cancels_it(
    page, browser, url, microphone, recording, transport
):
    microphone(recording(1.5, "Oh.", 1.5, SENTENCE))
    script = """client.speak("TONE ".repeat(100));
        const [track] = (await client.microphone).getTracks();
        const options = await client.listen({min_speech_ms: 900});
        const refusal = await client.listen({barge_in: "rudely"}).catch((error) => error.message);
        await Promise.all([next("cancelled"), next("ended")]);
        const isCancellingEcho = track.getSettings().echoCancellation;
        await sleep(200);
        client.close();
        return {options, refusal, isCancellingEcho, state: track.readyState};"""
    heard = await play(page, url, transport, script, microphone=True, listen={"silence_ms": 300})
    assert heard.result["options"].items() >= {"barge_in": "pause", "silence_ms": 300, "min_speech_ms": 900}.items()
    assert "barge_in" in heard.result["refusal"]
    assert (heard.result["isCancellingEcho"], heard.result["state"]) == (True, "ended")
    assert heard.rate == DEVICE_RATE or browser.browser_type.name == "chromium"

    # The sound stops twice, and between the two it goes on from the start of the word that was cut.
    (resumed,), (cancelled,) = heard.events("resumed"), heard.events("cancelled")
    first_ms, second_ms = (1000 * (end - start) / heard.rate for start, end in stretches(heard))
    slack_ms = 30 if transport == "websocket" else 120  # A jitter buffer stretches the sound.
    assert resumed["audio_ms"] % 160 == 0
    assert -slack_ms < first_ms - resumed["audio_ms"] < 160 + slack_ms
    assert resumed["audio_ms"] + second_ms == approx(cancelled["played_ms"], abs=slack_ms)
    assert (cancelled["cause"], len(cancelled["heard_text"].split())) == ("speech", cancelled["played_ms"] // 160)
    starts_ms = [word["start_ms"] for word in heard.events("word")]
    assert starts_ms == list(range(0, starts_ms[-1] + 1, 160))
    assert starts_ms[-1] == approx(cancelled["played_ms"] - 80, abs=90)
    assert [viseme["viseme"] for viseme in heard.events("viseme")].count("sil") >= 2
    # The microphone's clock runs true at any device's rate.
    first, second = (event["at_ms"] for event in heard.events("speech_started"))
    assert 1500 < second - first < 2800
    if transport == "websocket":
        frames = heard.events("microphone")
        assert [(frame["at_ms"], frame["pcm"]) for frame in frames] == [(20 * n, 320) for n in range(len(frames))]


async def test_speaking_interrupts_the_page(page, url, microphone, recording):
    microphone(recording(1.5, SENTENCE))
    await open_page(page, url, "word. " * 100)
    await page.evaluate("document.querySelector('#listen').click(), document.querySelector('#speak').click()")
    await expect(page.locator("#outcome")).to_have_text("Interrupted after “word”.")
    await expect(page.locator("#listening")).to_have_text("You are speaking.")
    await expect(page.locator("#interrupt")).to_be_disabled()
    assert 1 <= len((await page.text_content("#words .said")).split()) < 60
    await page.uncheck("#listen")
    await expect(page.locator("#listening")).to_be_empty()


async def test_speech_works_while_the_microphone_is_refused_unanswered_or_out_of_reach(page, url):
    listening = page.locator("#listening")
    await open_page(page, url, "Go on")
    await page.evaluate(
        """() => void (navigator.mediaDevices.getUserMedia = () => new Promise((_, reject) => {
          window.refuse = (name) => reject(new DOMException("", name));
        }))"""
    )
    for transport, name, cause in [
        ("websocket", "NotAllowedError", "This page is not allowed to use the microphone."),
        ("webrtc", "NotFoundError", "There is no microphone. Speech still works."),
    ]:
        await page.select_option("#transport", transport)
        await page.check("#listen")
        await speak_until_heard(page, "Go on")
        await expect(listening).to_have_text("Waiting for the microphone…")
        await page.evaluate(f"refuse('{name}')")
        await expect(listening).to_contain_text(cause)
        await expect(page.locator("#listen")).not_to_be_checked()

    await page.goto(f"{url.replace('127.0.0.1', OTHER_HOST)}/health")
    script = """async () => {
      const { connect } = await import("/voxwire.js");
      const client = await connect({ transport: "webrtc", microphone: true });
      const refusal = await client.microphone.catch(({ code, message }) => [code, message]);
      return [...refusal, (await client.speak("Go").done).reason];
    }"""
    cause = "Browsers allow the microphone only on HTTPS or localhost."
    assert await page.evaluate(script) == ["microphone", cause, "complete"]
