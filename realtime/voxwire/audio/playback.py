"""Models a listener's player, to tell when it will run out of audio."""

import math

PREBUFFER_S = 0.05  # how long a listener is taken to wait before it starts to play, unless it says otherwise


class PlaybackClock:
    """Tracks how much audio a listener has left. It plays what it is given back to back, and stops when dry."""

    def __init__(self, prebuffer_s: float = 0.0) -> None:
        self.prebuffer_s = prebuffer_s
        self.dry_at_s = -math.inf

    def lead_s(self, now_s: float) -> float:
        return max(0.0, self.dry_at_s - now_s)

    def is_dry(self, now_s: float) -> bool:
        return now_s > self.dry_at_s

    def add(self, audio_s: float, now_s: float) -> None:
        if self.is_dry(now_s):
            self.dry_at_s = now_s + self.prebuffer_s
        self.dry_at_s += audio_s

    def reset(self, lead_s: float, now_s: float) -> None:
        self.dry_at_s = now_s + lead_s if lead_s > 0 else -math.inf
