"""The agent's web application: it serves the page, gives it tokens, and joins the calls that it opens."""

import asyncio
import contextlib
from pathlib import Path
from urllib.parse import quote

import httpx
from chat import LanguageModel
from conversation import Conversation, History, Transcribe
from pydantic import BaseModel, Field, ValidationError
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.routing import Route, WebSocketRoute
from starlette.websockets import WebSocket, WebSocketDisconnect

from voxwire.client import SpeechError, connect

_MAX_TYPED_CHARS = 2000
_MAX_WAITING_MESSAGES = 32  # A page that gets further ahead of the agent is disconnected.


class PageMessage(BaseModel):
    """Interrupts the agent, and asks for an answer if it has text. With no call, it asks the agent to leave."""

    call: str | None = Field(None, max_length=128)
    text: str = Field("", max_length=_MAX_TYPED_CHARS)


def create_app(voxwire_url: str, api_key: str | None, transcribe: Transcribe, model: LanguageModel) -> Starlette:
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

    async def attend(browser: WebSocket, history: History, call_id: str, typed: asyncio.Queue[str | None]) -> None:
        async def show(**fields: object) -> None:
            with contextlib.suppress(WebSocketDisconnect, RuntimeError):  # The browser may have left.
                await browser.send_json({"history": history.turns, **fields})

        try:
            # The browser names only its call, so it cannot send this backend to another server.
            async with connect(f"{voxwire_url}/v1/webrtc/{quote(call_id, safe='')}", api_key=api_key) as call:
                await Conversation(call, history, transcribe, model, show).run(typed)
        except* SpeechError as errors:
            # Nobody knows how much of an answer was heard, so none of it is remembered. An idle call's end is no fault.
            error = errors.exceptions[0]
            if error.code != "connection" or not typed.empty() or history.awaits_answer:
                cause = "the connection to voxwire was lost" if error.code == "connection" else error.message
                await show(problem=f"The reply failed: {cause}. Send your message again.")
        await show(left=call_id)

    async def chat(browser: WebSocket) -> None:
        """The history lasts as long as this socket, over any number of calls."""
        await browser.accept()
        history, call_id, attending, typed = History(), None, None, asyncio.Queue[str | None]()
        async with asyncio.TaskGroup() as tasks:
            while message := await _next_message(browser, typed.qsize()):
                if attending and (message.call != call_id or attending.done()):
                    typed.put_nowait(None)
                    await attending
                    attending = None
                if message.call and not attending:
                    call_id, typed = message.call, asyncio.Queue()
                    attending = tasks.create_task(attend(browser, history, call_id, typed))
                if attending:
                    typed.put_nowait(message.text)
            typed.put_nowait(None)

    routes = [Route("/", page), Route("/access", access, methods=["POST"]), WebSocketRoute("/chat", chat)]
    return Starlette(routes=routes)


async def _next_message(browser: WebSocket, waiting_messages: int) -> PageMessage | None:
    """Return None if the browser has left, or has been sent away."""
    frame = await browser.receive()
    if frame["type"] == "websocket.disconnect":
        return None
    reason = "Too many messages are waiting for the agent."
    try:
        if waiting_messages < _MAX_WAITING_MESSAGES:
            return PageMessage.model_validate_json(frame.get("text") or "")
    except ValidationError:
        reason = f"A message must be JSON, with a call's id and a text of up to {_MAX_TYPED_CHARS} characters."
    await browser.close(1008, reason)
    return None
