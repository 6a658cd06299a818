"""Compare the first audio over Wyoming with that of wyoming-piper, on one voice file and the same client.

python -m voxwire.tools.measure.wyoming_peer PYTHON VOICE.onnx

PYTHON is that of an environment with wyoming-piper. This one needs the `wyoming` package. wyoming-piper has no flag for
its threads, so a short trial finds its fastest number, which is then set in ONNX Runtime's options.
"""

import asyncio
import contextlib
import socket
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from wyoming.audio import AudioChunk
from wyoming.client import AsyncClient
from wyoming.event import Eventable
from wyoming.tts import Synthesize, SynthesizeChunk, SynthesizeStart, SynthesizeStop

from voxwire.base.errors import SetupError
from voxwire.tools.bench.figures import percentile
from voxwire.tools.bench.peers import thread_counts
from voxwire.tools.bench.process import running_server, stopping
from voxwire.tools.bench.prompts import PROMPTS

_ROUNDS = 3
_FIRST_AUDIO_S = 0.08  # as in the benchmark's first packet
_REST_S = 0.1  # so that one server's threads have stopped spinning before the other is timed
_TRIAL = PROMPTS[4:5] * 4
# This runs wyoming-piper with the number of threads in its first argument. Zero leaves the choice to ONNX Runtime.
_WITH_THREADS = """
import onnxruntime, runpy, sys
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = int(sys.argv.pop(1))
onnxruntime.SessionOptions = lambda: options
runpy.run_module("wyoming_piper", run_name="__main__")
"""


@contextlib.contextmanager
def _running_peer(python: str, voice: Path, threads: int) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = probe.getsockname()
    url = f"tcp://127.0.0.1:{address[1]}"
    # Given a file, and not a name from its catalogue, it downloads nothing.
    flags = "--uri", url, "--voice", str(voice), "--data-dir", str(voice.parent), "--samples-per-chunk", "4096"
    with stopping(subprocess.Popen([python, "-c", _WITH_THREADS, str(threads), *flags], text=True)) as peer:
        while True:
            if peer.poll() is not None:
                raise SetupError("wyoming-piper did not start; its log is above")
            with contextlib.suppress(ConnectionRefusedError), socket.create_connection(address):
                break
            time.sleep(0.1)
        yield url


async def _first_audio_s(url: str, text: str, is_streamed: bool) -> float:
    """Ask as Home Assistant does, on a new connection, and read to the end."""
    streamed: list[Eventable] = [SynthesizeStart(), SynthesizeChunk(text), Synthesize(text), SynthesizeStop()]
    await asyncio.sleep(_REST_S)
    began_s, audio_s, first_s = time.perf_counter(), 0.0, None
    async with AsyncClient.from_uri(url) as client:
        for message in streamed if is_streamed else [Synthesize(text)]:
            await client.write_event(message.event())
        last_type = "synthesize-stopped" if is_streamed else "audio-stop"
        while (event := await client.read_event()) and event.type != last_type:
            audio_s += AudioChunk.from_event(event).seconds if AudioChunk.is_type(event.type) else 0
            if first_s is None and audio_s >= _FIRST_AUDIO_S:
                first_s = time.perf_counter() - began_s
    if event is None or first_s is None:
        raise SetupError(f"{url} did not speak {text!r}")
    return first_s


async def _compare(urls: dict[str, str]) -> None:
    ways = [("voxwire", True), ("wyoming-piper", True), ("wyoming-piper", False)]
    times_s = {way: defaultdict[str, list[float]](list) for way in ways}
    for url in urls.values():
        await _first_audio_s(url, PROMPTS[-1], True)  # wyoming-piper loads its voice on the first request.
    for text in PROMPTS * _ROUNDS:
        for name, is_streamed in ways:
            times_s[name, is_streamed][text].append(await _first_audio_s(urls[name], text, is_streamed))
    for (name, is_streamed), by_text in times_s.items():
        p50, p95 = (1000 * percentile([each for row in by_text.values() for each in row], at) for at in (50, 95))
        print(f"{name}, {'streamed' if is_streamed else 'whole'}: first audio p50 {p50:.0f} ms, p95 {p95:.0f} ms")
    medians_s = {way: [statistics.median(row) for row in by_text.values()] for way, by_text in times_s.items()}
    peer_s = map(min, medians_s["wyoming-piper", True], medians_s["wyoming-piper", False])
    ratios = [theirs / ours for theirs, ours in zip(peer_s, medians_s["voxwire", True], strict=True)]
    print("streamed, against wyoming-piper's better way, by sentence:", *(f"{ratio:.1f}" for ratio in ratios))
    print(f"median: {statistics.median(ratios):.1f}× sooner")


def main(python: str, voice: str) -> None:
    def trial_s(threads: int) -> float:
        with _running_peer(python, Path(voice).absolute(), threads) as url:
            best_s = min(asyncio.run(_first_audio_s(url, text, True)) for text in _TRIAL)
        print(f"wyoming-piper's trial with {threads or 'its default'} threads: {1000 * best_s:.0f} ms")
        return best_s

    threads = min(sorted({0, *thread_counts()}), key=trial_s)
    with (
        running_server(["--model", "piper", "--checkpoint", voice, "--wyoming-port", "0"]) as server,
        _running_peer(python, Path(voice).absolute(), threads) as peer_url,
    ):
        assert server.wyoming_url
        asyncio.run(_compare({"voxwire": server.wyoming_url, "wyoming-piper": peer_url}))


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
