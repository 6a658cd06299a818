"""Runs a script against voxwire.js, from a page on another origin, and returns what the page played."""

import asyncio
import base64
import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

transports = pytest.mark.parametrize("transport", ["websocket", "webrtc"])


async def play(page, url, transport, script, **options):
    await page.goto(url.replace("127.0.0.1", "localhost") + "/health")
    await page.evaluate(Path(__file__).with_name("recorder.js").read_text() + "; null")
    start = f"await startRecording('{url}', {json.dumps({'transport': transport, **options})})"
    result = await asyncio.wait_for(page.evaluate(f"async () => {{ {start}; {script} }}"), 120)
    recorded = json.loads(await page.evaluate("recorded()"))
    return SimpleNamespace(
        result=result,
        rate=recorded["rate"],
        samples=np.frombuffer(base64.b64decode(recorded["audio"]), np.float32),
        heard_at_ms=(np.array(recorded["heardAtMs"])[:, None] + 1000 * np.arange(1024) / recorded["rate"]).ravel(),
        events=lambda type_: [event for event in recorded["events"] if event["type"] == type_],
        sent=lambda type_: [message for message in recorded["sent"] if message["type"] == type_],
    )


def stretches(heard, min_gap_ms=200):
    """The indices of the first and the last sample of each stretch of sound."""
    loud = np.flatnonzero(np.abs(heard.samples) > 0.05)
    return [
        (part[0], part[-1])
        for part in np.split(loud, 1 + np.flatnonzero(np.diff(loud) > min_gap_ms * heard.rate / 1000))
    ]
