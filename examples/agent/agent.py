"""A voice agent whose language model runs on its own backend, and speaks into the browser's call.

    make serve                                  # in one terminal
    .venv/bin/python examples/agent/agent.py    # in another; then open http://127.0.0.1:8092

The audio goes from voxwire straight to the browser. This backend sends only text, and keeps the conversation's
history true: a reply that was interrupted is remembered only as far as it was heard.
"""

import argparse
import asyncio
import contextlib
import os
import re
from collections.abc import AsyncIterator
from pathlib import Path
from urllib.parse import quote

import httpx
import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.routing import Route, WebSocketRoute
from starlette.websockets import WebSocket, WebSocketDisconnect

from voxwire.client import SpeechError, Utterance, connect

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


async def write(utterance: Utterance, history: History, tokens: list[str]) -> None:
    """Stream the language model's reply into the utterance, and wait until the browser has played it."""
    async for token in language_model(history):
        tokens.append(token)
        await utterance.append(token)
    await utterance.end()
    await utterance.read()


async def reply(call_url: str, api_key: str | None, history: History, interrupted: asyncio.Event) -> str:
    """Speak into the call, and return as much of the reply as was heard."""
    async with connect(call_url, api_key=api_key) as call:
        utterance = await call.speak(more=True, marks=True)
        tokens: list[str] = []
        writing, waiting = (
            asyncio.create_task(write(utterance, history, tokens)),
            asyncio.create_task(interrupted.wait()),
        )
        done, pending = await asyncio.wait([writing, waiting], return_when=asyncio.FIRST_COMPLETED)
        for task in pending:
            task.cancel()
        if writing in done:
            writing.result()  # This raises if the call failed.
            return "".join(tokens)
        return (await utterance.cancel())["heard_text"] or ""


async def converse(browser: WebSocket, voxwire_url: str, api_key: str | None) -> None:
    """Each message from the browser interrupts. One with text also gets a reply, in the call that it names."""
    history: History = []
    interrupted = asyncio.Event()

    async def show(problem: str = "") -> None:
        with contextlib.suppress(WebSocketDisconnect, RuntimeError):  # The browser may have left.
            await browser.send_json({"history": history, "problem": problem})

    async def answer(text: str, call_id: str) -> None:
        history.append({"role": "user", "content": text})
        await show()
        try:
            # The browser names only its call, so it cannot send this backend to another server.
            heard = await reply(f"{voxwire_url}/v1/webrtc/{quote(call_id, safe='')}", api_key, history, interrupted)
        except SpeechError as error:
            # Nobody knows how much of it was heard, so none of it is remembered.
            cause = "the connection to voxwire was lost" if error.code == "connection" else error.message
            await show(f"The reply failed: {cause}. Send your message again.")
        else:
            history.extend([{"role": "assistant", "content": heard}] if heard else [])
            await show()

    answering: asyncio.Task[None] | None = None
    async with asyncio.TaskGroup() as tasks:
        async for message in browser.iter_json():
            interrupted.set()
            if answering:
                await answering
            interrupted.clear()
            if message["text"]:
                answering = tasks.create_task(answer(message["text"], message["call"]))
        interrupted.set()


def create_app(voxwire_url: str, api_key: str | None = None) -> Starlette:
    voxwire_url = voxwire_url.rstrip("/")

    async def page(_: Request) -> Response:
        return FileResponse(Path(__file__).with_name("index.html"))

    async def access(_: Request) -> Response:
        """Give the browser a short-lived token, so that the key stays here. Check your own users' logins first."""
        headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
        try:
            async with httpx.AsyncClient() as http:
                response = await http.post(f"{voxwire_url}/v1/tokens", headers=headers)
        except httpx.HTTPError:
            return JSONResponse({"problem": f"Cannot reach voxwire at {voxwire_url}. Is it running?"})
        if response.status_code == httpx.codes.UNAUTHORIZED:
            return JSONResponse({"problem": "voxwire needs its API key. Start the agent with the right --api-key."})
        if not response.is_success:
            return JSONResponse({"problem": f"{voxwire_url} answered {response.status_code}. Is voxwire there?"})
        return JSONResponse({"url": voxwire_url, "token": response.json()["token"]})

    async def chat(browser: WebSocket) -> None:
        await browser.accept()
        await converse(browser, voxwire_url, api_key)

    routes = [Route("/", page), Route("/access", access, methods=["POST"]), WebSocketRoute("/chat", chat)]
    return Starlette(routes=routes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--voxwire", default="http://127.0.0.1:8091")
    parser.add_argument("--api-key", default=os.environ.get("VOXWIRE_API_KEY"), help="default: $VOXWIRE_API_KEY")
    parser.add_argument("--port", type=int, default=8092)
    arguments = parser.parse_args()
    uvicorn.run(create_app(arguments.voxwire, arguments.api_key), port=arguments.port, ws="websockets-sansio")
