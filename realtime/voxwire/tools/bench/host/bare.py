"""The peer: a `websockets` server that only sends packets, as many for each text as the real server did.

It keeps the simulated device's rhythm in the cheapest way: one timer for each step, and one task for all listeners.
"""

import asyncio
import contextlib
import json
import sys
from collections import deque
from dataclasses import dataclass

from uvicorn.loops.auto import auto_loop_factory
from websockets import ConnectionClosed
from websockets.asyncio.server import ServerConnection, serve

from voxwire.audio.pcm import BYTES_PER_SAMPLE
from voxwire.tools.bench.host.speech import SAMPLE_RATE
from voxwire.tools.bench.host.steps import MAX_BATCH, PATCH_SAMPLES, step_s

_PACKET = b"\x10" * (BYTES_PER_SAMPLE * PATCH_SAMPLES)


@dataclass(slots=True)
class _Utterance:
    socket: ServerConnection
    id: str
    packets_left: int


async def _serve(packets_by_text: dict[str, int]) -> None:
    speaking, has_work = deque[_Utterance](), asyncio.Event()

    async def listen(socket: ServerConnection) -> None:
        await socket.send(json.dumps({"type": "ready", "sample_rate": SAMPLE_RATE}))
        async for message in socket:
            speak = json.loads(message)
            await socket.send(json.dumps({"type": "start", "id": speak["id"]}))
            speaking.appendleft(_Utterance(socket, speak["id"], packets_by_text[speak["text"]]))
            has_work.set()

    async def send_packet(utterance: _Utterance) -> None:
        await utterance.socket.send(_PACKET)
        utterance.packets_left -= 1
        if utterance.packets_left:
            speaking.append(utterance)
        else:
            await utterance.socket.send(json.dumps({"type": "done", "id": utterance.id}))

    async with serve(listen, "127.0.0.1", 0, compression=None) as server:
        port = next(iter(server.sockets)).getsockname()[1]
        print(f"ready at http://127.0.0.1:{port}: a bare websockets server", file=sys.stderr, flush=True)
        loop, step_ends_s = asyncio.get_running_loop(), 0.0
        while True:
            if not speaking:
                has_work.clear()
                await has_work.wait()
                step_ends_s = loop.time()
            streams = min(len(speaking), MAX_BATCH)
            step_ends_s += step_s(streams)
            await asyncio.sleep(step_ends_s - loop.time())
            for _ in range(streams):
                with contextlib.suppress(ConnectionClosed):
                    await send_packet(speaking.popleft())


if __name__ == "__main__":
    with asyncio.Runner(loop_factory=auto_loop_factory()) as runner:
        runner.run(_serve(json.loads(sys.argv[1])))
