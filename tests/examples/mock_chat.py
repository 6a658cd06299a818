"""A server of OpenAI's streaming chat API. It repeats the question, and then rambles until it is interrupted."""

import json
import re

from starlette.applications import Starlette
from starlette.responses import JSONResponse, StreamingResponse
from starlette.routing import Route

STORY = "That reminds me of a story. " + "It goes on and on. " * 30 + "The end."


def chat_server(requests, key=None):
    """Each request's body is added to `requests`. A question that ends in "briefly." gets no story."""

    async def complete(request):
        if request.headers.get("Authorization") != (key and f"Bearer {key}"):
            return JSONResponse({"error": {"message": "Incorrect API key"}}, 401)
        requests.append(await request.json())
        question = requests[-1]["messages"][-1]["content"]
        text = f"You said: {question}" + ("" if question.endswith("briefly.") else f" {STORY}")
        deltas = [{"role": "assistant", "content": None}, *({"content": word} for word in re.findall(r"\s*\S+", text))]
        events = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas] + [{"choices": [], "usage": {}}]
        if question.endswith("Fail."):
            events[1:] = [{"error": {"message": "out of memory"}}]
        lines = [": a comment", *(f"data: {json.dumps(event)}" for event in events), "data: [DONE]"]
        return StreamingResponse(iter(["".join(f"{line}\n\n" for line in lines)]), media_type="text/event-stream")

    return Starlette(routes=[Route("/v1/chat/completions", complete, methods=["POST"])])
