"""A voice agent whose language model runs on its own backend, and speaks into the browser's call.

    make serve                                  # in one terminal
    .venv/bin/python examples/agent/agent.py    # in another; then open http://127.0.0.1:8092

The audio goes from voxwire straight to the browser. This backend sends only text, and keeps the conversation's
history true: a reply that was interrupted is remembered only as far as it was heard.
"""

import argparse
import asyncio
import re
from collections.abc import AsyncIterator
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, Response
from starlette.routing import Route, WebSocketRoute
from starlette.websockets import WebSocket

from voxwire.client import Client, Utterance, connect

History = list[dict[str, str]]


async def language_model(history: History) -> AsyncIterator[str]:
    """Put yours here. This one rambles, so that there is something to interrupt."""
    reply = (
        f"You said: {history[-1]['content']} That reminds me of a long story. It began on a cold morning, in a small "
        "town by the sea, where nobody had ever been in a hurry. And it goes on like that for quite some time."
    )
    for token in re.findall(r"\s*\S+", reply):
        await asyncio.sleep(0.03)
        yield token


async def reply(utterance: Utterance, history: History) -> None:
    async for token in language_model(history[:-1]):
        history[-1]["content"] += token
        await utterance.append(token)
    await utterance.end()


async def converse(browser: WebSocket, call: Client) -> None:
    """Each message from the browser interrupts. One with text also gets a reply."""
    history: History = []
    speaking: tuple[Utterance, asyncio.Task[None]] | None = None
    async with asyncio.TaskGroup() as tasks:
        async for text in browser.iter_text():
            if speaking:
                utterance, writing = speaking
                writing.cancel()
                history[-1]["content"] = (await utterance.cancel())["heard_text"]
                speaking = None
            if text:
                history.append({"role": "user", "content": text})
            await browser.send_json(history)
            if text:
                history.append({"role": "assistant", "content": ""})
                utterance = await call.speak(more=True, marks=True)
                speaking = utterance, tasks.create_task(reply(utterance, history))


def create_app(voxwire_url: str) -> Starlette:
    async def page(_: Request) -> Response:
        return FileResponse(Path(__file__).with_name("index.html"))

    async def where(_: Request) -> Response:
        return PlainTextResponse(voxwire_url)

    async def chat(browser: WebSocket) -> None:
        await browser.accept()
        # The browser names only its call, so it cannot send this backend to another server.
        async with connect(f"{voxwire_url}/v1/webrtc/{browser.path_params['call']}") as call:
            await converse(browser, call)

    return Starlette(routes=[Route("/", page), Route("/voxwire-url", where), WebSocketRoute("/chat/{call}", chat)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--voxwire", default="http://127.0.0.1:8091")
    parser.add_argument("--port", type=int, default=8092)
    arguments = parser.parse_args()
    uvicorn.run(create_app(arguments.voxwire), port=arguments.port, ws="websockets-sansio")
