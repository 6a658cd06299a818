"""`POST /audio/speech/batch`: each item is a session of its own, so that they share steps."""

import asyncio
import base64
import contextlib
import io

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from voxwire.audio.encode import MEDIA_TYPES
from voxwire.backends.base import Voice
from voxwire.errors import RequestError
from voxwire.session.messages import Event
from voxwire.session.session import Session
from voxwire.transports.http.context import Context
from voxwire.transports.http.requests import MAX_BODY_BYTES, BatchRequest, SpeechItem, json_object, parse
from voxwire.transports.http.speech import checked_input
from voxwire.transports.http.synthesis import Synthesis
from voxwire.transports.responses import GENERATED, read_body, unless_client_leaves

# All of a batch's audio is in memory at once, and pauses or a low speed make much of little text.
_MAX_CHARS, _MAX_PCM_BYTES = 10_000, 96 * 1024 * 1024
_VOICE_FIELDS = ("voice", "speaker", "ref_audio", "ref_text", "references", "prompt_audio", "prompt_text")


async def create_batch(context: Context, request: Request) -> Response:
    fields = json_object(await read_body(request, MAX_BODY_BYTES))
    batch, service, batch_id = parse(BatchRequest, fields), context.get_service(), request.scope["request_id"]
    if (chars := sum(len(str(item.get("input", ""))) for item in batch.items)) > _MAX_CHARS:
        raise RequestError(
            "too_large", f"the items have {chars} characters in all, and the limit is {_MAX_CHARS}", "items"
        )
    caller = request.scope["caller"]
    turns = asyncio.Semaphore(caller.account.streams.limit or len(batch.items))
    items = [{name: value for name, value in item.items() if value is not None} for item in batch.items]
    # Fetched and decoded once, not for each item.
    shared: Voice | None = (
        None if all(map(_names_a_voice, items)) else await context.planner.voice(service, caller, batch)
    )
    defaults = {name: value for name, value in fields.items() if name != "items"}
    defaults_but_voice = {name: value for name, value in defaults.items() if name not in _VOICE_FIELDS}

    pcm_bytes = 0

    def reserve(size: int) -> None:
        nonlocal pcm_bytes
        if pcm_bytes + size > _MAX_PCM_BYTES:
            cause = f"this item would take the batch's audio over the limit of {_MAX_PCM_BYTES} bytes of PCM"
            raise RequestError("too_large", f"{cause}; send it as a request of its own")
        pcm_bytes += size

    async def result(index: int, item: Event) -> Event:
        try:
            inherited, voice = (defaults_but_voice, None) if _names_a_voice(item) else (defaults, shared)
            asked = parse(SpeechItem, inherited | item)
            plan = await context.planner.plan(service, caller, asked, context.sample_rate, voice)
            with contextlib.closing(Session(service, caller, runs_ahead=True)) as session:
                synthesis = Synthesis(session, plan, checked_input(asked), f"{batch_id}-{index}", is_live=False)
                await synthesis.save(file := io.BytesIO(), reserve)
        except RequestError as error:
            return {"index": index, "status": "error", "error": error.message}
        audio = {"audio_data": base64.b64encode(file.getvalue()).decode(), "media_type": MEDIA_TYPES[plan.format]}
        extras = {
            "sample_rate": plan.sample_rate,
            "voice": plan.voice.name,
            "ignored": plan.ignored,
            "usage": synthesis.usage,
        }
        return {"index": index, "status": "success", **audio, **extras} | (
            {"timestamps": synthesis.words} if asked.word_timestamps else {}
        )

    async def in_turn(index: int, item: Event) -> Event:
        async with turns:
            return await result(index, item)

    results: list[Event] = []

    async def run() -> None:
        results.extend(await asyncio.gather(*(in_turn(index, item) for index, item in enumerate(items))))

    await unless_client_leaves(run(), request.receive)
    succeeded = sum(result["status"] == "success" for result in results)
    counts = {"total": len(results), "succeeded": succeeded, "failed": len(results) - succeeded}
    return JSONResponse(
        {"id": batch_id, "results": results, **counts},
        headers={"X-Sample-Rate": str(batch.sample_rate or context.sample_rate)} | GENERATED,
    )


def _names_a_voice(item: Event) -> bool:
    return any(item.get(name) for name in _VOICE_FIELDS)
