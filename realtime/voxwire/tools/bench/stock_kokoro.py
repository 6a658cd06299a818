"""Kokoro as most programs run it: its whole exported graph, on one sentence at a time."""

import re
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from voxwire.audio.pcm import to_s16le
from voxwire.backends.hub import download, snapshot_of
from voxwire.base.errors import SetupError
from voxwire.base.extras import require_extra
from voxwire.base.revisions import KOKORO_REPOSITORY, revision_of
from voxwire.config import Config
from voxwire.text.reader import Style, read_whole
from voxwire.text.segments import Segment
from voxwire.tools.bench.peers import Audio, measure_peer, piper_session, thread_counts
from voxwire.tools.bench.prompts import PROMPTS

if TYPE_CHECKING:
    from voxwire.backends.kokoro.phonemes import FrontEnd
    from voxwire.backends.kokoro.styles import Blend

_QUANTIZED = "model_quantized.onnx"
_SENTENCE_END = re.compile(r"(?<=[.!?]) ")
_MAX_SYMBOLS = 510


class StockKokoro:
    """It is given voxwire's reading of figures and its phonemes, so that only the running of the model differs."""

    def __init__(self, config: Config, voice: str | None = None, tries_quantized: bool = True) -> None:
        require_extra("kokoro", "piper", "onnx", "onnxruntime")
        from voxwire.backends.kokoro.files import find_files
        from voxwire.backends.kokoro.phonemes import FrontEnd
        from voxwire.backends.kokoro.renderer import SAMPLE_RATE
        from voxwire.backends.kokoro.styles import StyleTables

        files, self.sample_rate = find_files(config.checkpoint, config.kokoro.voices_dir), SAMPLE_RATE
        blend = StyleTables(files.voices).blend(voice or files.voices[0].stem)
        if blend is None:
            raise SetupError(f"Kokoro has no voice {voice!r}")
        self._blend, self._front_end = blend, FrontEnd(files.read_vocabulary(), [blend.language])
        if not self._front_end.reads(blend.language):
            raise SetupError(f"the voice {voice!r} needs the extra kokoro-{blend.language}")
        graphs = {"float32": files.graph}
        if tries_quantized and (quantized := _quantized_beside(files.graph, config.checkpoint)):
            graphs["int8"] = quantized

        def best_rtf(setting: tuple[str, int]) -> float:
            self._session = piper_session(graphs[setting[0]], setting[1])
            return min(measure_peer(self, PROMPTS[3], None).rtf or 0.0 for _ in range(2))

        precision, threads = min(((name, count) for name in graphs for count in thread_counts()), key=best_rtf)
        self._session = piper_session(graphs[precision], threads)
        self.name = f"Kokoro's whole graph ({precision}, threads={threads})"

    def stream(self, text: str) -> Audio:
        style = Style("en" if self._blend.language.startswith("en") else None)
        return self._speak(" ".join(segment.spoken for segment in read_whole(text, style)))

    def _speak(self, spoken: str) -> Audio:
        for sentence in _SENTENCE_END.split(self._front_end.transcribe(Segment(spoken), self._blend.language).symbols):
            for start in range(0, len(sentence), _MAX_SYMBOLS):
                feed = whole_graph_feed(self._front_end, self._blend, sentence[start : start + _MAX_SYMBOLS])
                yield to_s16le(self._session.run(None, feed)[0].ravel())


def whole_graph_feed(front_end: "FrontEnd", blend: "Blend", symbols: str) -> dict[str, np.ndarray]:
    tokens, style = front_end.tokens(symbols), blend.style(len(symbols))
    return {"input_ids": np.array([tokens]), "style": style, "speed": np.ones(1, np.float32)}


def _quantized_beside(graph: Path, checkpoint: str | None) -> Path | None:
    if graph.with_name(_QUANTIZED).is_file():
        return graph.with_name(_QUANTIZED)
    if revision := snapshot_of(graph):
        with suppress(SetupError):  # The peer's name says which graph ran.
            return download(revision_of(checkpoint or KOKORO_REPOSITORY)[0], f"onnx/{_QUANTIZED}", revision)
    return None
