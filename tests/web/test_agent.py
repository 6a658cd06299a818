"""examples/agent, run as its docstring says."""

import asyncio
import contextlib
import subprocess
import sys

from playwright.async_api import expect

from tests.conftest import ROOT
from tests.doubles import FakeBackend
from tests.serving import eventually, serving
from tests.web.pages import in_browser
from tests.web.processes import free_port

pytestmark = in_browser


@contextlib.asynccontextmanager
async def running_agent(*flags):
    port, script = str(free_port()), ROOT / "examples" / "agent" / "agent.py"
    agent = await asyncio.create_subprocess_exec(sys.executable, script, *flags, "--port", port, stderr=subprocess.PIPE)
    try:
        await agent.stderr.readuntil(b"running on")
        yield f"http://127.0.0.1:{port}"
    finally:
        agent.kill()
        log = (await agent.communicate())[1].decode()
    assert "Traceback" not in log


async def test_it_remembers_what_was_heard_through_an_idle_call_and_a_restart(page):
    key, port = "k" * 32, free_port()
    url, settings = f"http://127.0.0.1:{port}", {"port": port, "api_key": key}
    caption, history, problem = (page.locator(part) for part in ("#caption", "#history", "#problem"))

    async def send(text):
        await page.fill("input", text)
        await page.click("button:text('Send')")

    async def is_hung_up():
        response = await page.request.get(f"{url}/health", headers={"Authorization": f"Bearer {key}"})
        return (await response.json())["calls"] == 0

    async with running_agent("--voxwire", f"{url}/", "--api-key", key) as agent_url:
        await page.goto(agent_url)
        await send("Anyone?")
        await expect(problem).to_contain_text("Cannot reach voxwire")
        async with serving(FakeBackend(), limits={"idle_timeout_s": 4.0}, **settings):
            await send("One.")
            await expect(caption).to_contain_text("reminds me")
            await page.click("#interrupt")
            await expect(history).to_contain_text("assistant: You said: One. That reminds")
            assert "quite some time" not in await history.text_content()
            await eventually(is_hung_up)
            await send("Two.")
            await expect(caption).to_contain_text("You said: Two.")
        await expect(problem).to_contain_text("The reply failed")
        async with serving(FakeBackend(), **settings):
            await send("Three.")
            await expect(history).to_contain_text("quite some time.")
            await expect(problem).to_be_empty()
    turns = [line[:24] for line in (await history.text_content()).splitlines()]
    assert turns == ["user: One.", "assistant: You said: One", "user: Two.", "user: Three.", "assistant: You said: Thr"]
