"""Works out what a listener has heard, from the audio that was sent. It does no I/O, and the time is an argument."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from voxwire.audio.playback import PREBUFFER_S, PlaybackClock
from voxwire.base.errors import RequestError


@dataclass(eq=False)
class Playhead:
    """Where the listener is in one utterance."""

    sent_s: float = 0.0
    plays_until_s: float = -math.inf
    stopped_at_s: float | None = None  # how much had played when it was interrupted
    paused_at_s: float | None = None  # how much has played, while a client's player is paused


class Playout:
    """Follows what one session's listener is hearing.

    A paced transport takes each frame when it is due to play. Any other transport fills a buffer at the client.
    """

    def __init__(self, is_paced: bool) -> None:
        self.is_paced = is_paced
        self.clock = PlaybackClock(PREBUFFER_S)  # runs from when audio is sent
        self.is_flowing = False  # paced: the last frame was the current utterance's audio
        self._had_gap = False
        self.is_held = False  # The user's voice has paused the speech.
        self._held_lead_s = 0.0
        self._is_returning = False  # paced: the next frame is the first since it was held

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

    def lead_s(self, now_s: float) -> float:
        """Return how much audio the listener has left to play."""
        return self._held_lead_s if self.is_held else self.clock.lead_s(now_s)

    def hold(self, playheads: Sequence[Playhead], now_s: float) -> None:
        """Stop the listener where it is in each of these utterances, until `release`."""
        for playhead in playheads:
            playhead.paused_at_s = playhead.sent_s - self.unplayed_s(playhead, now_s)
        self.is_held, self.is_flowing = True, False
        self.close_up(playheads, now_s)

    def place(self, playheads: Sequence[Playhead], current: Playhead, played_s: float, now_s: float) -> None:
        """Move a held listener to this point in one of the utterances, which are in the order of playing."""
        index = playheads.index(current)
        for number, playhead in enumerate(playheads):
            playhead.paused_at_s = playhead.sent_s if number < index else 0.0
        current.paused_at_s = min(played_s, current.sent_s)
        self.close_up(playheads, now_s)

    def release(self, playheads: Sequence[Playhead], now_s: float) -> None:
        """Let the listener play on from where it is held."""
        self.close_up(playheads, now_s)
        for playhead in playheads:
            playhead.paused_at_s = None
        self.is_held, self._is_returning = False, self.is_paced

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
        if self._is_returning:
            ran_dry = self._is_returning = False
        self.clock.add(sent_s - playhead.sent_s, now_s)
        playhead.sent_s, playhead.plays_until_s = sent_s, self.clock.dry_at_s
        return ran_dry

    def unplayed_s(self, playhead: Playhead, now_s: float) -> float:
        """Return how much has been sent but not yet heard. On a paced transport, all that was sent counts as heard."""
        if self.is_paced:
            return 0.0
        if playhead.paused_at_s is not None:
            return playhead.sent_s - playhead.paused_at_s
        return min(max(playhead.plays_until_s - now_s, 0.0), playhead.sent_s)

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
            else:
                playhead.plays_until_s = min(playhead.plays_until_s, now_s)
        self.clock.reset(lead_s, now_s)
        self._held_lead_s = lead_s
        return lead_s
