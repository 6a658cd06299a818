"""One Piper model, loaded: its phonemiser, its renderers, and what was measured of it."""

import logging
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from voxwire.backends.hub import verified_origin
from voxwire.backends.piper.networks import Feed
from voxwire.backends.piper.phonemes import Phonemizer
from voxwire.backends.piper.prepared import Prepared, cached_graphs
from voxwire.backends.piper.render import WholeRenderer, WindowedRenderer
from voxwire.backends.piper.windows import WindowPlan, full_window_s

_log = logging.getLogger(__name__)

_TYPICAL_PEAK = 0.7
_SHORT_FRAMES, _LONG_FRAMES = 4, 24  # of the windows that are timed
_TIMED_IDS = 60
_WHOLE_PRODUCTS_PER_FRAME = 30e6  # a medium voice's, for a graph that cannot be cut and so was not counted

Renderer = WindowedRenderer | WholeRenderer


class PiperModel:
    """One `.onnx` file. It has one voice, or one for each of its speakers."""

    def __init__(self, path: Path, threads: int, cache_dir: Path) -> None:
        self.name, self.origin = path.stem, verified_origin([path, Path(f"{path}.json")])
        self.phonemizer = Phonemizer(path, cache_dir)
        self.config = config = self.phonemizer.config
        self._scales = np.array([config.noise_scale, config.length_scale, config.noise_w_scale], np.float32)
        ids = self.phonemizer.sample_ids()

        def prepare(folder: Path) -> Prepared:
            _log.info("preparing %s, which only its first start needs", self.name)
            from voxwire.backends.piper import preparation

            return preparation.prepare(path, self.feed(ids, config.default_speaker_id), threads, folder)

        with cached_graphs(cache_dir, [*self.origin.checksums.values(), str(ids)], prepare) as (folder, prepared):
            layout = prepared.layout

            def load(count: int) -> Renderer:
                return WindowedRenderer(folder, layout, count) if layout else WholeRenderer(folder, count)

            with ThreadPoolExecutor(1) as loader:  # ONNX Runtime loads without holding the interpreter.
                single = loader.submit(load, 1)
                self.alone = load(threads) if threads > 1 else single.result()  # One stream on all threads is soonest.
                self.side_by_side = single.result()  # One thread for each stream wastes least.
        self.warning = prepared.warning and f"{path.name} {prepared.warning}"
        if self.warning:
            _log.warning("%s", self.warning)
        self.gain = np.float32(_TYPICAL_PEAK / max(prepared.peak, 0.05))
        self.is_windowed = layout is not None
        self.frame_s: float = (layout.samples_per_frame if layout else config.hop_length) / config.sample_rate
        self.lag_frames = layout.lag_frames if layout else 0
        self.products_per_frame = layout.products_per_frame if layout else _WHOLE_PRODUCTS_PER_FRAME
        self.windows = WindowPlan(full_window_s(self.products_per_frame / self.frame_s))
        if isinstance(self.alone, WindowedRenderer):
            self.windows = self._timed_plan(self.alone, ids)

    def feed(self, ids: list[int], speaker: int) -> Feed:
        return {
            "input": np.array([ids], np.int64),
            "input_lengths": np.array([len(ids)], np.int64),
            "scales": self._scales,
            "sid": np.array([speaker], np.int64),
        }

    def _timed_plan(self, renderer: WindowedRenderer, ids: list[int]) -> WindowPlan:
        """Time a short window and a long one. This also warms the renderer up."""
        feed = self.feed(ids[:_TIMED_IDS], self.config.default_speaker_id)
        sentence, times_s = renderer.encode(feed, np.random.default_rng(0)), list[float]()
        for frames in (_SHORT_FRAMES, _SHORT_FRAMES, _LONG_FRAMES):
            if sentence.frames_left <= frames + self.lag_frames:
                return self.windows
            started_s = time.perf_counter()
            renderer.render(sentence, frames)
            times_s.append(time.perf_counter() - started_s)
        lengths_s = _SHORT_FRAMES * self.frame_s, _LONG_FRAMES * self.frame_s
        return WindowPlan.fitted(self.windows.full_s, lengths_s, (times_s[1], times_s[2]))
