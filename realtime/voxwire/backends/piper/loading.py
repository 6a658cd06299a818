"""Loads a voice into the fastest renderers that are exact for it."""

import logging
import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from voxwire.audio.pcm import Samples, agreement_db
from voxwire.backends.piper.parts import make_noise_an_input, split
from voxwire.backends.piper.render import Feed, WholeRenderer, WindowedRenderer
from voxwire.backends.piper.rewrites import faster
from voxwire.base.errors import SetupError

_log = logging.getLogger(__name__)

SHORT_FRAMES, LONG_FRAMES = 8, 48
_MIN_AGREEMENT_DB = 80.0

Renderer = WindowedRenderer | WholeRenderer


@dataclass(frozen=True)
class Loaded:
    alone: Renderer  # spreads one stream over the threads, which is soonest
    side_by_side: Renderer  # one thread for each stream, which wastes least
    sample: Samples
    window_costs_s: tuple[float, float] | None = None  # of a short window and a long one
    warnings: tuple[str, ...] = ()


def load_renderers(model_path: Path, threads: int, feed: Feed) -> Loaded:
    try:
        model = onnx.load(model_path)
    except (OSError, DecodeError) as error:
        raise SetupError(f"{model_path} is not an ONNX model: {error}") from error
    if not {"input", "input_lengths", "scales"} <= {value.name for value in model.graph.input}:
        raise SetupError(f"{model_path} is not a Piper voice: it lacks the inputs input, input_lengths and scales")
    noise_inputs = make_noise_an_input(model)
    whole = WholeRenderer(model, noise_inputs, threads)
    warnings: tuple[str, ...] = ()
    for is_rewritten, consequence in (
        (True, "will run its graph as exported, which is slower"),
        (False, "will render whole sentences, so its first packets come late"),
    ):
        try:
            parts = split(model, noise_inputs)
            renderers = {n: WindowedRenderer(faster(parts, n) if is_rewritten else parts, n) for n in {1, threads}}
            return replace(_checked(renderers[threads], renderers[1], whole, feed), warnings=warnings)
        except Exception as error:
            warnings = (f"{model_path.name} {consequence}: {error}",)
            _log.warning("%s", *warnings)
    return Loaded(
        whole, WholeRenderer(model, noise_inputs, 1), whole.render(feed, np.random.default_rng(0)), warnings=warnings
    )


def _checked(alone: WindowedRenderer, side_by_side: WindowedRenderer, whole: WholeRenderer, feed: Feed) -> Loaded:
    """Raises unless windows equal the whole."""
    sentence = alone.encode(feed, np.random.default_rng(0))
    expected = whole.network(sentence.feed | {alone.prior_noise: sentence.prior_noise.ravel()})[0].ravel()
    windows: list[Samples] = []
    costs_s: dict[int, list[float]] = {SHORT_FRAMES: [], LONG_FRAMES: []}
    turns = [(alone, SHORT_FRAMES), (alone, LONG_FRAMES), (side_by_side, LONG_FRAMES)]
    while sentence.frames_left:
        (renderer, frames), started_s = turns[len(windows) % len(turns)], time.perf_counter()
        windows.append(renderer.render(sentence, frames))
        if renderer is alone:
            costs_s[frames].append(time.perf_counter() - started_s)
    if (measured_db := agreement_db(expected, np.concatenate(windows))) < _MIN_AGREEMENT_DB:
        raise ValueError(f"its windows match the whole to {measured_db:.0f} dB, not {_MIN_AGREEMENT_DB:.0f}")
    short_s, long_s = (float(np.median(times_s)) for times_s in costs_s.values())
    return Loaded(alone, side_by_side, expected, (short_s, long_s))
