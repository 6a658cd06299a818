"""How much audio each window holds: little at first, for latency, then more, to spread each step's fixed cost."""

from dataclasses import dataclass

_LONGEST_WINDOW_S = 1.2
_MAX_WINDOW_PRODUCTS = 10e9  # No step can be interrupted, so a dearer one would keep other listeners waiting.
_SMALLEST_WINDOW_S = 0.09  # a first packet holds 80 ms, and the resampler keeps a little back
_IN_COMPANY_S = 0.3  # the second window may have to wait for another stream's step
_MAX_GROWTH = 4
_SPENDABLE = 0.5  # the share of a window's playing time that rendering the next may take


def full_window_s(products_per_s: float) -> float:
    """Return the length to which the windows of a voice grow, if a second of its audio needs that many products."""
    return min(max(_MAX_WINDOW_PRODUCTS / products_per_s, _IN_COMPANY_S), _LONGEST_WINDOW_S)


@dataclass(frozen=True)
class WindowPlan:
    full_s: float
    rtf: float = 1e-3  # a window costs rtf × (its length + context_s)
    context_s: float = 0.0

    @classmethod
    def fitted(cls, full_s: float, lengths_s: tuple[float, float], costs_s: tuple[float, float]) -> "WindowPlan":
        """From a short window and a long one. Timing is noisy, so the slope is held within what it can be."""
        mean_rtf = costs_s[1] / lengths_s[1]
        rtf = min(max((costs_s[1] - costs_s[0]) / (lengths_s[1] - lengths_s[0]), mean_rtf / 2), mean_rtf)
        return cls(full_s, rtf, costs_s[1] / rtf - lengths_s[1])

    def first_s(self, lead_s: float, has_company: bool = False) -> float:
        """A slow voice starts with more, or it would run dry before its second window."""
        sustainable_s = self.rtf * self.context_s / max(_SPENDABLE - self.rtf, 0.05)
        return min(max(_IN_COMPANY_S if has_company else _SMALLEST_WINDOW_S, sustainable_s, lead_s), self.full_s)

    def after_s(self, window_s: float) -> float:
        affordable_s = _SPENDABLE * window_s / self.rtf - self.context_s
        return min(max(affordable_s, 1.25 * window_s), _MAX_GROWTH * window_s, self.full_s)
