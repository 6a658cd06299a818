"""The flow from noise to a patch. Every schedule stands in one table, so that one graph serves any number of steps."""

import math
from collections.abc import Collection
from typing import NamedTuple

import torch
from torch import Tensor

from voxwire.backends.voxcpm2.dit import LocDiT
from voxwire.settings import MAX_SOLVER_STEPS, MIN_SOLVER_STEPS, Preset

# Of the exact solver's evaluations of LocDiT.
_FEW_STEPS_SHARE, _QUICK_START_SHARE = 5 / 9, 3 / 9


class Schedule(NamedTuple):
    first_row: int
    evaluations: int


class Solver:
    def __init__(self, dit: LocDiT, presets: Collection[Preset]) -> None:
        self._dit = dit
        self._share = _FEW_STEPS_SHARE if "few_steps" in presets else 1.0
        self._first_share = _QUICK_START_SHARE if "quick_start" in presets else self._share
        self._schedules: dict[tuple[int, float], Schedule] = {}
        times, strides = list[Tensor](), list[Tensor]()
        for share in {self._share, self._first_share}:
            for steps in range(MIN_SOLVER_STEPS, MAX_SOLVER_STEPS + 1):
                stops = _times(steps, share)
                self._schedules[steps, share] = Schedule(sum(map(len, times)), len(stops) - 1)
                times.append(stops[:-1])
                strides.append(_euler(stops.diff()) if share == 1 else _adams_bashforth(stops.diff()))
        self._time_tokens = dit.time_tokens(torch.cat(times))  # [rows, width]
        self._strides = torch.cat(strides).to(self._time_tokens.device)  # [rows, along this slope and the last]
        self.rows = len(self._strides)

    def schedule(self, steps: int, is_first_patch: bool = False) -> Schedule:
        return self._schedules[steps, self._first_share if is_first_patch else self._share]

    def evaluate(
        self, row: Tensor, patch: Tensor, last_slope: Tensor, previous: Tensor, intent: Tensor, guidance: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Moves each patch by its `row` [streams] of the table. Returns it, and its slope."""
        slope = self._dit.slope(patch, self._time_tokens[row], previous, intent, guidance)
        strides = self._strides[row][:, :, None, None]
        return patch + strides[:, 0] * slope + strides[:, 1] * last_slope, slope


def _times(steps: int, share: float) -> Tensor:
    """From 1 to 0, sway-warped. CFG-Zero* stands still for the first 4%, so a cheaper schedule starts there too."""
    even = torch.linspace(1, 0, steps + 1)[max(1, int(0.04 * (steps + 1))) :]
    if share < 1:
        even = torch.linspace(float(even[0]), 0, max(1, round(share * (len(even) - 1))) + 1)
    return even + (torch.cos(math.pi / 2 * even) - 1 + even)


def _euler(intervals: Tensor) -> Tensor:
    return torch.stack([intervals, torch.zeros_like(intervals)], 1)


def _adams_bashforth(intervals: Tensor) -> Tensor:
    """Second order: the slope is carried on, in a straight line, to the middle of each interval."""
    reach = torch.cat([torch.zeros(1), intervals[1:] / intervals[:-1] / 2])
    return intervals[:, None] * torch.stack([1 + reach, -reach], 1)
