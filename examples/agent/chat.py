"""What the agent needs of a language model, and a client for any server that speaks OpenAI's chat API."""

import json
from collections.abc import AsyncGenerator
from typing import Protocol

import httpx

Messages = list[dict[str, str]]

_TIMEOUT = httpx.Timeout(45.0, connect=5.0)  # voxwire waits 60 s for an utterance's next text.
_MAX_CAUSE_CHARS = 300


class ChatError(Exception):
    """The language model could not answer. The message says why."""


class LanguageModel(Protocol):
    def reply(self, messages: Messages) -> AsyncGenerator[str]:
        """Yield the answer's text as it is written. Closing the generator stops the model."""

    def prepare(self, messages: Messages) -> None:
        """Take a hint that the next request will begin with these messages. It must not block."""


class ChatServer:
    """Asks `{url}/chat/completions`, over connections that `http` keeps open from one turn to the next."""

    def __init__(self, http: httpx.AsyncClient, url: str, model: str, api_key: str | None = None) -> None:
        self._http, self._url, self._model = http, f"{url.rstrip('/')}/chat/completions", model
        self._headers = {"Authorization": f"Bearer {api_key.strip()}"} if api_key else {}

    def prepare(self, messages: Messages) -> None:
        """A server keeps its own cache of prompts."""

    async def reply(self, messages: Messages) -> AsyncGenerator[str]:
        body = {"model": self._model, "messages": messages, "stream": True}
        try:
            async with self._http.stream("POST", self._url, json=body, headers=self._headers, timeout=_TIMEOUT) as sent:
                if not (sent.is_success and "text/event-stream" in sent.headers.get("Content-Type", "")):
                    cause = (await sent.aread()).decode(errors="replace")[:_MAX_CAUSE_CHARS]
                    raise ChatError(f"the chat server answered {sent.status_code}, with no stream: {cause}")
                async for line in sent.aiter_lines():
                    if line.startswith("data:") and (text := _text_in(line.removeprefix("data:").strip())):
                        yield text
        except httpx.HTTPError as error:
            raise ChatError(f"the chat server does not answer ({str(error) or type(error).__name__})") from error


def _text_in(data: str) -> str:
    """Return the text of one event. Those that give the role, the usage or a model's reasoning have none."""
    try:
        event = {"choices": []} if data == "[DONE]" else json.loads(data)
    except ValueError:
        event = None
    match event:
        case {"choices": [{"delta": {"content": str(text)}}, *_]}:
            return text
        case {"choices": _}:
            return ""
    raise ChatError(f"the chat server sent {data[:_MAX_CAUSE_CHARS]}")
