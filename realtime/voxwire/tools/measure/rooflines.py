"""Say what share of the machine's measured rates the figures of a benchmark reach.

    voxwire bench --json run.json && python -m voxwire.tools.measure.rooflines run.json

Only the matrix products that the model needs are counted: not padding, repeated context or work on single elements.
For the default voice of Piper or Kokoro, or for VoxCPM2 at its published size with no preset.
"""

import json
import math
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from voxwire.backends.voxcpm2.link import Link
from voxwire.backends.voxcpm2.passes import Bucket, ReplayedPasses
from voxwire.backends.voxcpm2.slots import Slots
from voxwire.base.model_settings import VoxCPM2Config
from voxwire.config.loading import load_config
from voxwire.text.reader import Style, read_whole
from voxwire.text.segments import Segment
from voxwire.tools.bench.figures import PATCH_S
from voxwire.tools.bench.random_model import random_networks
from voxwire.tools.bench.stock_kokoro import whole_graph_feed


class Products(TorchFunctionMode):
    """Sums operations, and the bytes of weights read."""

    def __init__(self) -> None:
        super().__init__()
        self.cost = np.zeros(2)

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is torch.nn.functional.linear:
            self.cost += 2 * args[0].numel() * len(args[1]), args[1].nbytes
        return function(*args, **kwargs or {})


def voxcpm2_figures(run: Any, alone: Any, crowd: Any) -> Iterator[tuple[str, Any]]:
    meta = torch.device("meta")
    networks = random_networks("full", meta, torch.bfloat16, VoxCPM2Config())
    recorded = ReplayedPasses(Slots(networks, 1, 64), Link(meta), 16, lambda eager: eager).recorded

    def cost(*bucket: Any) -> Any:
        with Products() as products:
            recorded[Bucket(*bucket)].eager()
        return products.cost

    evaluations = networks.solver.schedule(run["sampling"]["inference_timesteps"]).evaluations
    sound = evaluations * cost("solve", 1) + cost("begin", 1) + cost("decode", 1)
    prefill = cost("prefill", 1, 16)
    patch = sound + cost("advance", 1)
    firsts = [(sound + prefill * [(len(r["text"].split()) + 1) / 16, 1]) / r["first_packet_s"] for r in alone]
    yield "first packet", np.median(firsts, 0)
    if run["plan"]["max_audio_s"] == PATCH_S:
        return
    later_s = median((r["total_s"] - r["first_packet_s"]) / (r["audio_s"] - r["first_audio_s"]) for r in alone)
    yield f"a patch, one stream ({patch[0] / 1e9:.0f} GFLOP, {patch[1] / 1e9:.1f} GB)", patch / (later_s * PATCH_S)
    if crowd:
        patches = sum(request["audio_s"] for request in crowd["requests"]) / PATCH_S
        yield crowd["name"], patch * [1, 1 / run["plan"]["listeners"]] * patches / crowd["wall_s"]


def graph_operations(path: Path, speak: Callable[[Any], float]) -> tuple[int, float]:
    """Count the operations of the exported graph's products while `speak` uses its session, and return what it made."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.disable_prepacking", "1")  # The profile leaves out packed weights.
    with tempfile.TemporaryDirectory() as folder:
        options.enable_profiling, options.profile_file_prefix = True, f"{folder}/profile"
        session = onnxruntime.InferenceSession(path, options)
        audio_s = speak(session)
        events = json.loads(Path(session.end_profiling()).read_text())
    operations = 0
    for node in (e["args"] for e in events if e["args"].get("op_name") in ("Conv", "ConvTranspose", "MatMul")):
        x, *others, y = (next(iter(shape.values())) for shape in node["input_type_shape"] + node["output_type_shape"])
        if node["op_name"] == "MatMul":
            operations += 2 * math.prod(y) * x[-1]
        else:
            operations += 2 * math.prod(others[0]) * (y if node["op_name"] == "Conv" else x)[-1]
    return operations, audio_s


def piper_operations(voice: Any, path: Path, text: str, length_scale: float) -> tuple[int, float]:
    """And the seconds of audio that they made."""
    from piper import SynthesisConfig

    def speak(session: Any) -> float:
        voice.session = session
        chunks = voice.synthesize(text, SynthesisConfig(length_scale=length_scale))
        return float(sum(chunk.audio_float_array.size for chunk in chunks) / voice.config.sample_rate)

    return graph_operations(path, speak)


def first_segment(text: str) -> str:
    return next(read_whole(text, Style("en"))).spoken


def piper_figures(run: Any, alone: Any, _: Any) -> Iterator[tuple[str, Any]]:
    from piper import PiperVoice

    from voxwire.backends.piper.files import find_voice

    path = find_voice(None)
    voice, firsts, totals = PiperVoice.load(path), {}, np.zeros(2)
    for text in {request["text"] for request in alone}:
        # Slower speech costs more only in the decoder, which tells it from the encoder.
        first = first_segment(text)
        (plain, plain_s), (slow, slow_s) = (piper_operations(voice, path, first, scale) for scale in (1.0, 1.5))
        requests = [request for request in alone if request["text"] == text]
        needed = plain - (slow - plain) / (slow_s - plain_s) * (plain_s - requests[0]["first_audio_s"])
        firsts[text] = needed / median(request["first_packet_s"] for request in requests)
        totals += piper_operations(voice, path, text, 1.0)
    yield "first packet", [median(firsts.values())]
    yield "first packet, the two longest prompts", [median(firsts[text] for text in sorted(firsts, key=len)[-2:])]
    if run["capacity"]:
        yield f"capacity ({totals[0] / totals[1] / 1e9:.1f} GFLOP a second)", [run["capacity"] * totals[0] / totals[1]]


def kokoro_figures(run: Any, alone: Any, crowd: Any) -> Iterator[tuple[str, Any]]:
    """These count the exported graph's direct convolutions, which are more products than voxwire makes."""
    from voxwire.backends.kokoro.clauses import cut_clauses
    from voxwire.backends.kokoro.files import find_files
    from voxwire.backends.kokoro.phonemes import FrontEnd
    from voxwire.backends.kokoro.renderer import SAMPLE_RATE
    from voxwire.backends.kokoro.styles import StyleTables

    files = find_files(None, load_config(None, os.environ, {}).kokoro.voices_dir)
    front_end, blend = FrontEnd(files.read_vocabulary(), ["en-US"]), StyleTables(files.voices).blend("af_heart")
    assert blend is not None

    def speak(symbols: str, session: Any) -> float:
        return float(session.run(None, whole_graph_feed(front_end, blend, symbols))[0].size / SAMPLE_RATE)

    firsts, totals = [], np.zeros(2)
    for text in {request["text"] for request in alone}:
        clause = cut_clauses(front_end.transcribe(Segment(first_segment(text)), "en-US"), said=0)[0]
        counted = graph_operations(files.graph, partial(speak, clause.symbols))
        firsts.append(counted[0] / median(r["first_sound_s"] for r in alone if r["text"] == text))
        totals += counted
    per_s = totals[0] / totals[1]
    yield "first sound", [median(firsts)]
    yield f"one stream ({per_s / 1e9:.0f} GFLOP a second)", [per_s / median(request["rtf"] for request in alone)]
    if crowd:
        yield crowd["name"], [per_s * run["plan"]["listeners"]]


def main() -> None:
    run = json.loads(Path(sys.argv[1]).read_text())
    peaks, series = run["peak_rates"], {series["name"]: series for series in run["series"]}
    if peaks is None:
        sys.exit(f"{sys.argv[1]} has no rates: they are measured only when the benchmark starts its own server")
    precisions = ("float32", "bfloat16") if run["server"]["model"] == "voxcpm2" else ("float32",)
    limits = max(peaks[f"{precision}_gflops"] for precision in precisions), peaks["memory_gb_per_s"]
    print(f"Measured: {limits[0]:.0f} GFLOPS, {limits[1]:.0f} GB/s")
    figures = {"voxcpm2": voxcpm2_figures, "kokoro": kokoro_figures}.get(run["server"]["model"], piper_figures)
    crowd = series.get(f"websocket, {run['plan']['listeners']} listeners")
    for name, rates in figures(run, series["websocket, 1 listener"]["requests"], crowd):
        shares = zip(rates, limits, ("the matmul rate", "the bandwidth"), strict=False)
        print(f"{name}: {', '.join(f'{rate / 1e9 / limit:.0%} of {what}' for rate, limit, what in shares)}")


if __name__ == "__main__":
    main()
