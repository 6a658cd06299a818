"""Works out what a listener has heard, from the audio that was sent. It does no I/O, and the time is an argument."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from voxwire.audio.playback import PREBUFFER_S, PlaybackClock
from voxwire.base.errors import RequestError


@dataclass
class Playhead:
    """Where the listener is in one utterance."""

    sent_s: float = 0.0
    plays_until_s: float = -math.inf
    stopped_at_s: float | None = None  # how much had played when it was interrupted


class Playout:
    """Follows what one session's listener is hearing.

    A paced transport takes each frame when it is due to play. Any other transport fills a buffer at the client.
    """

    def __init__(self, is_paced: bool) -> None:
        self.is_paced = is_paced
        self.clock = PlaybackClock(PREBUFFER_S)  # runs from when audio is sent
        self.is_flowing = False  # paced: the last frame was the current utterance's audio
        self._had_gap = False

    @property
    def reserve_s(self) -> float:
        """How much earlier the engine must deliver audio, to make up for a wait that is shorter than the usual one.

        A longer wait is not the engine's to spend, because the listener needs it against the network's delays.
        """
        return PREBUFFER_S if self.is_paced else max(0.0, PREBUFFER_S - self.clock.prebuffer_s)

    def set_wait(self, wait_s: float) -> None:
        """Note how long the client's player waits before it starts, or starts again after running out of audio."""
        if self.is_paced:
            raise RequestError("unsupported", "playback is only for a WebSocket: on a call, the server plays the audio")
        self.clock.prebuffer_s = wait_s

    def pause(self) -> None:
        """Note that there was no frame to play, or that another utterance begins."""
        self.is_flowing = False

    def resume(self, playhead: Playhead) -> bool:
        """Call this when there is a frame to play. Return whether a paced transport had been silent until now."""
        if not self.is_paced or self.is_flowing:
            return False
        self.is_flowing, self._had_gap = True, playhead.sent_s > 0
        return True

    def send(self, playhead: Playhead, sent_s: float, now_s: float) -> bool:
        """The utterance has now been sent as far as `sent_s`. Return whether the listener had run out of audio."""
        ran_dry, self._had_gap = self._had_gap or self.clock.is_dry(now_s), False
        self.clock.add(sent_s - playhead.sent_s, now_s)
        playhead.sent_s, playhead.plays_until_s = sent_s, self.clock.dry_at_s
        return ran_dry

    def unplayed_s(self, playhead: Playhead, now_s: float) -> float:
        """Return how much has been sent but not yet heard. On a paced transport, all that was sent counts as heard."""
        return 0.0 if self.is_paced else min(max(playhead.plays_until_s - now_s, 0.0), playhead.sent_s)

    def stop(self, playhead: Playhead, now_s: float) -> None:
        if playhead.stopped_at_s is None:
            playhead.stopped_at_s = playhead.sent_s - self.unplayed_s(playhead, now_s)

    def close_up(self, playheads: Iterable[Playhead], now_s: float) -> float:
        """Move unplayed audio forward into the gaps that a cancel left. Return how much the listener has buffered."""
        lead_s = 0.0
        for playhead in playheads:
            if playhead.stopped_at_s is None and (unplayed_s := self.unplayed_s(playhead, now_s)):
                lead_s += unplayed_s
                playhead.plays_until_s = now_s + lead_s
        self.clock.reset(lead_s, now_s)
        return lead_s
