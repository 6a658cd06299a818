"""Cuts a voice's graph into the fastest form that is exact for it. This takes seconds, so its result is cached."""

from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import TensorProto, helper

from voxwire.audio.pcm import Samples, agreement_db
from voxwire.backends.piper.encoder import faster
from voxwire.backends.piper.networks import BLOCKED_DOMAIN, Feed, Network
from voxwire.backends.piper.parts import make_noise_an_input, split
from voxwire.backends.piper.prepared import Prepared
from voxwire.backends.piper.render import (
    DECODER_FILE,
    ENCODER_FILE,
    PRIOR_NOISE,
    WHOLE_FILE,
    DecoderLayout,
    WholeRenderer,
    WindowedRenderer,
)
from voxwire.backends.piper.streaming import streamed
from voxwire.base.errors import SetupError, first_line

_MIN_AGREEMENT_DB = 70.0  # Rounding alone gives 80 to 105 dB, as it does between ONNX Runtime's own optimisations.
_CHECKED_WINDOWS = 4, 1, 48  # in frames; the last repeats
_PROBED_CHANNELS = 64


def prepare(model_path: Path, feed: Feed, threads: int, folder: Path) -> Prepared:
    """Write the voice's graphs into `folder`. They are checked against the original graph on `feed`."""
    model, warning = _read(model_path), None
    make_noise_an_input(model)
    for is_rewritten, consequence in (
        (True, "will run with only standard operators, which is slower"),
        (False, "will render whole sentences, so its first packets come late"),
    ):
        try:
            layout = _write_cut_graphs(model, is_rewritten, folder)
            audio = _checked_audio(WindowedRenderer(folder, layout, threads), model, feed, threads)
        except (MemoryError, OSError):
            raise  # The fault is not the voice's, so the slow form must not be kept.
        except Exception as error:
            warning = f"{consequence}: {first_line(error)}"
        else:
            return Prepared(layout=layout, peak=float(np.abs(audio).max()), warning=warning)
    for file in folder.iterdir():
        file.unlink()
    try:
        _write_optimized(model, folder / WHOLE_FILE)
        audio = WholeRenderer(folder, threads).render(feed, np.random.default_rng(0))
    except (MemoryError, OSError):
        raise
    except Exception as error:
        raise SetupError(f"{model_path} does not run with its settings: {first_line(error)}") from error
    return Prepared(layout=None, peak=float(np.abs(audio).max()), warning=warning)


def channel_block() -> int:
    """Return how many channels ONNX Runtime stores together on this CPU, or 1 if it has no blocked kernels."""
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in "xy")
    graph = helper.make_graph(
        [helper.make_node("ReorderInput", ["x"], ["y"], domain=BLOCKED_DOMAIN)], "probe", [x], [y]
    )
    opsets = [helper.make_opsetid("", 15), helper.make_opsetid(BLOCKED_DOMAIN, 1)]
    try:
        network = Network(helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString(), threads=1)
    except Exception:
        return 1
    # Each value is its position in time, so the first block of channels is a run of zeros.
    (reordered,) = network({"x": np.tile(np.array([0, 1], np.float32), (1, _PROBED_CHANNELS, 1, 1))})
    return int(reordered.argmax())


def _read(model_path: Path) -> onnx.ModelProto:
    try:
        model = onnx.load(model_path)
    except (OSError, DecodeError) as error:
        raise SetupError(f"{model_path} is not an ONNX model: {error}") from error
    if not {"input", "input_lengths", "scales"} <= {value.name for value in model.graph.input}:
        raise SetupError(f"{model_path} is not a Piper voice: it lacks the inputs input, input_lengths and scales")
    return model


def _write_cut_graphs(model: onnx.ModelProto, is_rewritten: bool, folder: Path) -> DecoderLayout:
    parts, block = split(model), channel_block() if is_rewritten else 1
    _write_optimized(faster(parts.encoder) if is_rewritten else parts.encoder, folder / ENCODER_FILE)
    decoder, layout = streamed(parts.decoder, parts.channels, block)
    _write_optimized(decoder, folder / DECODER_FILE)
    return layout


def _write_optimized(model: onnx.ModelProto, path: Path) -> None:
    serialized = model.SerializeToString()
    path.write_bytes(serialized)  # ONNX Runtime would report a full disk as a fault of the model.
    Network(serialized, threads=1, optimized_path=path)


def _checked_audio(renderer: WindowedRenderer, model: onnx.ModelProto, feed: Feed, threads: int) -> Samples:
    """Return the original graph's audio. Raises unless the windows equal it."""
    sentence, windows = renderer.encode(feed, np.random.default_rng(0)), list[Samples]()
    while sentence.frames_left:
        windows.append(renderer.render(sentence, _CHECKED_WINDOWS[min(len(windows), len(_CHECKED_WINDOWS) - 1)]))
    original = Network(model.SerializeToString(), threads)
    expected = original(sentence.feed | {PRIOR_NOISE: sentence.prior_noise.T.ravel()})[0].ravel()
    if not (measured_db := agreement_db(expected, np.concatenate(windows))) >= _MIN_AGREEMENT_DB:
        raise ValueError(f"its windows match the whole to {measured_db:.0f} dB, not {_MIN_AGREEMENT_DB:.0f}")
    return expected
