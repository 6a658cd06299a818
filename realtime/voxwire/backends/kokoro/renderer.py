"""Kokoro's whole network as a row of short stages, so that the engine can turn to another listener between any two.

A clause cannot be made in windows, because its layers normalise over all of it. It can be made a layer at a time.
"""

from collections.abc import Generator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxwire.audio.pcm import Samples
from voxwire.backends.kokoro.blocks import Features, ResidualBlock
from voxwire.backends.kokoro.graph import PartSource, Subgraph
from voxwire.backends.kokoro.tiles import Tiler

SAMPLE_RATE = 24000
FRAME_S = 0.025  # the unit of a token's duration

_DECODER, _GENERATOR = "/decoder/decoder", "/decoder/decoder/generator"
_STFT_HOP, _STFT_OVERLAP, _STFT_TILE_FRAMES = 5, 15, 2048
# What the stages cost beside each other, as profiled. A layer's cost depends on its taps, and on its level.
_TEXT_COST, _PROSODY_COST, _DECODER_COST, _SOURCE_COST, _LEVEL_END_COST = 80, 35, 75, 45, 20
_LAYER_COSTS = {3: 6, 7: 8, 11: 10}, {3: 12, 7: 16, 11: 18}

Frames = NDArray[np.int64]


class Rendered(NamedTuple):
    samples: Samples
    frames_per_token: Frames


# It yields after each stage but the last. The first stage yields each token's frames, and the others None.
Rendering = Generator[Frames | None, None, Rendered]


class _Level(NamedTuple):
    """The part of the generator that works at one rate."""

    source_block: ResidualBlock
    blocks: list[ResidualBlock]
    end: Subgraph  # from the sum of the blocks to the next level, or to the audio


class Renderer:
    """Gives what the exported graph gives for the same tokens and style, to within rounding."""

    def __init__(self, export: PartSource, threads: int) -> None:
        spread_for_prosody, spread_text = "/encoder/MatMul", "/encoder/MatMul_1"
        pitch, energy = f"{_DECODER}/Unsqueeze", f"{_DECODER}/Unsqueeze_1"
        source, spectrum = f"{_GENERATOR}/Pad", f"{_GENERATOR}/Concat_3"
        self._text = export.subgraph(
            ["input_ids", "style", "speed"], ["/encoder/Clip", spread_for_prosody, spread_text], threads
        )
        self._prosody = export.subgraph([spread_for_prosody, "style"], [pitch, energy, source], threads)
        self._decoder = export.subgraph(
            [spread_text, pitch, energy, "style"], [f"{_GENERATOR}/ups.0/ConvTranspose"], threads
        )
        self._stft = export.subgraph([source], [spectrum], threads=1)
        self._sources = export.subgraph([spectrum], [f"{_GENERATOR}/noise_convs.{n}/Conv" for n in (0, 1)], threads)
        ends = (f"{_GENERATOR}/Add_4", f"{_GENERATOR}/reflection_pad/Pad"), (f"{_GENERATOR}/Add_7", "waveform")
        self._levels = [
            _Level(
                ResidualBlock(export, f"{_GENERATOR}/noise_res.{level}"),
                [ResidualBlock(export, f"{_GENERATOR}/resblocks.{3 * level + index}") for index in range(3)],
                export.subgraph([start], [end], threads),
            )
            for level, (start, end) in enumerate(ends)
        ]
        self._tiler = Tiler(threads)
        costs = [_TEXT_COST, _PROSODY_COST, _DECODER_COST, _SOURCE_COST]
        for level, layer_costs in zip(self._levels, _LAYER_COSTS, strict=True):
            costs += [layer_costs[taps] for block in (level.source_block, *level.blocks) for taps in block.layer_taps]
            costs.append(_LEVEL_END_COST)
        self.stage_shares = [cost / sum(costs) for cost in costs]

    def render(self, tokens: list[int], style: Samples) -> Rendering:
        """`style` is [1, 256]. Each `next` runs one of the stages that `stage_shares` lists."""
        frames, spread_for_prosody, spread_text = self._text(np.array([tokens]), style, np.ones(1, np.float32))
        frames_per_token = frames.ravel().astype(np.int64)
        yield frames_per_token
        pitch, energy, source = self._prosody(spread_for_prosody, style)
        yield None
        (signal,) = self._decoder(spread_text, pitch, energy, style)
        yield None
        for level, excitation in zip(self._levels, self._sources(self._spectrum(source)), strict=True):
            yield None
            signal = yield from self._run_level(level, signal, excitation, style[0, :128])
        return Rendered(signal.ravel(), frames_per_token)

    def shut_down(self) -> None:
        self._tiler.shut_down()

    def _spectrum(self, source: Samples) -> Samples:
        """Where the voice is silent the phases are rounding errors, so only the export's own STFT gives its audio."""

        def transform(start: int, end: int) -> Samples:
            return self._stft(source[:, :, _STFT_HOP * start : _STFT_HOP * end + _STFT_OVERLAP])[0]

        frames = (source.shape[2] - _STFT_OVERLAP) // _STFT_HOP
        return np.concatenate(self._tiler.map(transform, frames, _STFT_TILE_FRAMES), axis=2)

    def _run_level(
        self, level: _Level, signal: Samples, excitation: Samples, style: Samples
    ) -> Generator[None, None, Samples]:
        """The subgraphs take [1, channels, positions], and the blocks [positions, channels]."""
        tiler = self._tiler
        mixed = yield from level.source_block.run(Features.of(excitation[0].T.copy(), tiler), style, tiler)
        mixed += signal[0].T
        mixed += level.source_block.bias
        features = Features.of(mixed, tiler)
        total = np.sum([block.bias for block in level.blocks], axis=0)
        for block in level.blocks:
            output = yield from block.run(features, style, tiler)
            total = np.add(output, total, out=output)
        return level.end(total.T.copy()[None])[0]
