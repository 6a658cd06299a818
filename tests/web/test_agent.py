"""examples/agent in a browser. tests/examples/test_agent_parts.py has its turns and its language models."""

import base64
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from playwright.async_api import expect
from pytest import approx

from tests.doubles import FakeBackend
from tests.examples.loading import example, importing_from, running
from tests.examples.mock_chat import STORY, chat_server
from tests.hearing import WHISPER, word_error_rate
from tests.recordings import samples_in, wav
from tests.serving import eventually, http_client, serving
from tests.web.pages import in_browser

pytestmark = in_browser
agent, chat = example("agent", "agent"), example("agent", "chat")

FIRST, SECOND = "What is the capital of France?", "Please tell me about the weather today."
# A recording cannot wait for a busy machine, so the second question is mixed into the microphone when it is due.
MIX_INTO_MICROPHONE = """() => {
    const open = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
    navigator.mediaDevices.getUserMedia = async (constraints) => {
        const context = new AudioContext(), mix = context.createMediaStreamDestination();
        context.createMediaStreamSource(await open(constraints)).connect(mix);
        window.say = async (bytes) => {
            const buffer = await context.decodeAudioData(Uint8Array.from(atob(bytes), (c) => c.charCodeAt()).buffer);
            const source = new AudioBufferSourceNode(context, {buffer});
            source.connect(mix);
            source.start();
        };
        return mix.stream;
    };
}"""


async def test_a_spoken_question_is_answered_and_a_second_interrupts(page, microphone, url, piper_url):
    async def spoken(text):
        body = {"input": text, "seed": 1, "sample_rate": 16000}
        return samples_in((await http.post(f"{piper_url}/v1/audio/speech", json=body)).content)[0]

    requests, caption = [], page.locator("#caption")
    async with http_client() as http, running(chat_server(requests)) as chat_url:
        microphone(wav(np.pad(await spoken(FIRST), 16000), 16000))
        second = wav(await spoken(SECOND), 16000)
        words = ["--whisper", WHISPER, "--chat-url", f"{chat_url}/v1", "--chat-model", "rambler"]
        with ThreadPoolExecutor(1) as thread:
            with importing_from("agent"):
                app = agent.load_app(agent.parse_flags([*words, "--voxwire", url]), http, thread)
            async with running(app) as agent_url:
                await page.goto(agent_url)
                await page.evaluate(MIX_INTO_MICROPHONE)
                await page.click("#talk")
                await expect(caption).to_contain_text("reminds me")
                await page.evaluate("(bytes) => say(bytes)", base64.b64encode(second).decode())
                await expect(page.locator("#times tr")).to_have_count(2)
                await page.click("#talk")
                await expect(page.locator("#state")).to_have_text("The microphone is off.")
    _, question, heard, interruption = (message["content"] for message in requests[-1]["messages"])
    assert requests[-1]["model"] == "rambler"
    assert word_error_rate([FIRST, SECOND], [question, interruption]) < 0.5  # A busy machine garbles the call's audio.
    assert "That" in heard
    assert f"You said: {question} {STORY}".removesuffix("The end.").startswith(heard)
    await expect(page.locator("#history")).to_contain_text(f"assistant: {heard} user: {interruption}")
    *stages_ms, total_ms = map(int, await page.locator("#times tr:first-child td").all_text_contents())
    silence_ms, whisper_ms, model_ms, _, playback_ms = stages_ms
    assert min(silence_ms - 190, whisper_ms, playback_ms) > 0
    assert silence_ms + whisper_ms + model_ms > 495
    assert total_ms == approx(sum(stages_ms), abs=3)


async def test_typed_turns_are_remembered_through_an_idle_call_and_a_restart(page, spare_port):
    key, port, requests = "k" * 32, spare_port, []
    url, settings = f"http://127.0.0.1:{port}", {"port": port, "api_key": key}
    caption, history, problem = (page.locator(part) for part in ("#caption", "#history", "#problem"))

    async def send(text):
        await page.fill("input", text)
        await page.click("button:text('Send')")

    async def is_hung_up():
        return await page.locator("#talk").text_content() == "Talk"

    async with http_client() as http, running(chat_server(requests)) as chat_url:
        model = chat.ChatServer(http, f"{chat_url}/v1/", "rambler")
        async with running(agent.create_app(f"{url}/", key, None, model)) as agent_url:
            await page.goto(agent_url)
            await page.evaluate("navigator.mediaDevices.getUserMedia = () => Promise.reject(new Error('none')); 0")
            await send("Anyone?")
            await expect(problem).to_contain_text("Cannot reach voxwire")
            async with serving(FakeBackend(), limits={"idle_timeout_s": 3.0}, **settings):
                await send("<b>One</b>.")
                await expect(caption).to_contain_text("reminds me")
                await expect(page.locator("#state")).to_contain_text("You can still type")
                await page.click("#interrupt")
                await expect(history).to_contain_text("assistant: You said: <b>One</b>. That")
                assert "The end" not in await history.text_content()
                await eventually(is_hung_up)
                await expect(problem).to_be_empty()
                await send("Fail.")
                await expect(problem).to_contain_text("out of memory")
                await send("Two.")
                await expect(caption).to_contain_text("You said: Fail. Two.")
            await expect(problem).to_contain_text("The reply failed")
            async with serving(FakeBackend(), **settings):
                await eventually(is_hung_up)
                await send("Three, briefly.")
                await expect(history).to_contain_text(re.compile("assistant: You said: [^:]*Three, briefly"))
                await expect(problem).to_be_empty()
            turns = [line[:19] for line in (await history.text_content()).splitlines()]
            await page.goto("about:blank")
    assert turns[:4] == ["user: <b>One</b>.", "assistant: You said", "user: Fail.", "user: Two."]
    assert turns[-2:] == ["user: Three, briefl", "assistant: You said"]
