"""Learns what steps cost on this machine. They are measured at warm-up, and tracked from then on."""

import math
from dataclasses import dataclass

from voxwire.backends.base import Kind

CAUTION = 1.25  # Steps overrun their estimate, so plans allow this many times as long.

_STEP_DECAY = 0.97  # about the last thirty steps count
_WARM_UP_WEIGHT = 0.25  # warm-up never fades: it keeps the slope known while every step has one size
_MAX_SURPRISE = 3.0  # one stall of the machine must not close admission
_SETUP_MEMORY_S = 120.0  # of audio


@dataclass
class _Moments:
    count: float = 0.0
    x: float = 0.0
    y: float = 0.0
    xx: float = 0.0
    xy: float = 0.0

    def plus(self, other: "_Moments", weight: float) -> "_Moments":
        return _Moments(
            *(mine + weight * theirs for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True))
        )


class _Line:
    """cost = fixed_s + unit_s × size, by least squares that forgets."""

    def __init__(self, kind: Kind, warm_up: _Moments | None = None) -> None:
        self._has_fixed_time = not kind.is_divided
        self.warm_up = warm_up or _Moments()
        self.recent = _Moments()
        self.fixed_s = self.unit_s = 0.0
        self.fit()

    def fit(self) -> None:
        m = self.recent.plus(self.warm_up, _WARM_UP_WEIGHT)
        if not m.count:
            return
        spread = m.count * m.xx - m.x**2
        through_zero = m.y / m.x
        has_slope = self._has_fixed_time and spread > 1e-6 * m.x**2
        slope = (m.count * m.xy - m.x * m.y) / spread if has_slope else through_zero
        self.unit_s = min(max(slope, 0.0), through_zero)
        self.fixed_s = (m.y - self.unit_s * m.x) / m.count


class CostModel:
    """Predicts how long a step will take, from its kind and its size."""

    def __init__(self) -> None:
        self._lines: dict[Kind, _Line] = {}
        self._setup_s = 0.0
        self._audio_s = 0.0

    def cost_s(self, kind: Kind, size: float, steps: float = 1) -> float:
        """The time for `size` units of work, spread over that many steps."""
        line = self._line(kind)
        return line.fixed_s * steps + line.unit_s * size

    @property
    def setup_rtf(self) -> float:
        """Time in steps that make no audio, such as prefill, for each second of audio."""
        return self._setup_s / self._audio_s if self._audio_s else 0.0

    def calibrate(self, kind: Kind, size: float, elapsed_s: float) -> None:
        line = self._lines.setdefault(kind, _Line(kind))
        line.warm_up = line.warm_up.plus(_point(size, elapsed_s), 1.0)
        line.fit()

    def track(self, kind: Kind, size: float, elapsed_s: float, audio_s: float, streams: int = 1) -> None:
        if expected_s := self.cost_s(kind, size):
            elapsed_s = min(elapsed_s, _MAX_SURPRISE * expected_s)
        line = self._line(kind)
        line.recent = _point(size, elapsed_s).plus(line.recent, _STEP_DECAY)
        line.fit()
        is_setup = not (audio_s or kind.is_divided)
        self.track_setup(self.crowded_s(kind, elapsed_s, streams) if is_setup else 0.0, audio_s)

    def crowded_s(self, kind: Kind, elapsed_s: float, streams: int) -> float:
        """What a step's streams would have cost in a full one. Steps fill up when the device is busy."""
        return max(0.0, elapsed_s - self._line(kind).fixed_s * (1 - streams / kind.max_batch))

    def track_setup(self, setup_s: float, audio_s: float) -> None:
        kept = math.exp(-audio_s / _SETUP_MEMORY_S)
        self._setup_s = self._setup_s * kept + setup_s
        self._audio_s = self._audio_s * kept + audio_s

    def _line(self, kind: Kind) -> _Line:
        if kind not in self._lines:
            self._lines[kind] = _Line(kind, self._guess(kind))
        return self._lines[kind]

    def _guess(self, kind: Kind) -> _Moments | None:
        """More solver steps cost in proportion at most, and fewer cost no more."""
        for known, line in self._lines.items():
            if known.name == kind.name:
                m, ratio = line.warm_up, max(1.0, kind.solver_steps / known.solver_steps)
                return _Moments(m.count, m.x, m.y * ratio, m.xx, m.xy * ratio)
        return None


def _point(size: float, elapsed_s: float) -> _Moments:
    return _Moments(1.0, size, elapsed_s, size * size, size * elapsed_s)
