"""Stops a session's listener, for good or for a pause, and says where in which utterance the listener was."""

from collections.abc import Callable, Mapping

from voxwire.base.clock import Cancellable, Clock
from voxwire.session.commands import Cancel, Played
from voxwire.session.events import Cancelled, Paused, Resumed
from voxwire.session.playout import Playhead, Playout
from voxwire.session.utterance import ServedUtterance

_PAUSED_DEADLINE_S = 0.5  # During a pause, the engine is told this often that the listener has used no audio.

Utterances = Mapping[str, ServedUtterance]


class Interruptions:
    """Works on one session's utterances, both those in its queue and those that are done but may still be playing."""

    def __init__(
        self, clock: Clock, playout: Playout, queue: Utterances, done: Utterances, set_lead: Callable[[float], None]
    ) -> None:
        """`set_lead` tells the engine how much of the audio that was sent the listener has yet to play."""
        self._clock, self._playout, self._queue, self._done, self._set_lead = clock, playout, queue, done, set_lead
        self.fade = b""  # A paced transport sends this next, so that the stop does not click.
        self._timer: Cancellable | None = None

    def cancel(self, cancel: Cancel, now_s: float, retire: Callable[[ServedUtterance], None]) -> Cancelled:
        """Stop the utterance that is named, or else all. `retire` must take an utterance out of the queue."""
        audible = self._audible()
        if cancel.id is None:
            stopped = list(dict.fromkeys([*audible, *self._queue.values()]))
            subject = self._playing(audible, now_s)
        else:
            subject = self._queue.get(cancel.id) or self._done.get(cancel.id)
            stopped = [subject] if subject else []
        for utterance in stopped:
            self._playout.stop(utterance.playhead, now_s)
            if utterance.id in self._queue:
                self._fade_out(utterance)
                retire(utterance)
        self._set_lead(self._playout.close_up(_playheads(audible), now_s))
        return subject.cancelled_event(cancel.played_ms) if subject else Cancelled(cancel.id)

    def pause(self, now_s: float) -> Paused:
        """Hold the listener where it is, until `resume` or `end_pause`."""
        audible = self._audible()
        if playing := self._playing(audible, now_s):
            self._fade_out(playing)
        self._playout.hold(_playheads(audible), now_s)
        self._keep_deadline()
        return Paused(playing.id, round(1000 * self._played_s(playing, now_s))) if playing else Paused()

    def note_played(self, played: Played, now_s: float) -> None:
        playheads = {utterance.id: utterance.playhead for utterance in self._audible()}
        if self._playout.is_held and not self._playout.is_paced and played.id in playheads:
            self._playout.place(list(playheads.values()), playheads[played.id], played.played_ms / 1000, now_s)

    def resume(self, now_s: float) -> Resumed:
        """End a pause, and go on from the start of the word that it cut."""
        audible, resumed = self._audible(), Resumed()
        if playing := self._playing(audible, now_s):
            start_s = playing.word_start_s(self._played_s(playing, now_s))
            if self._playout.is_paced:
                playing.rewind(start_s)
            self._playout.place(_playheads(audible), playing.playhead, start_s, now_s)
            resumed = Resumed(playing.id, round(1000 * self._played_s(playing, now_s)))
        self.end_pause(now_s)
        return resumed

    def end_pause(self, now_s: float) -> None:
        if self._playout.is_held:
            self._playout.release(_playheads(self._audible()), now_s)
            self._keep_deadline()

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _audible(self) -> list[ServedUtterance]:
        """Return the utterances that have begun and were not interrupted, in the order of playing."""
        known = (*self._done.values(), *self._queue.values())
        return [each for each in known if each.is_announced and each.playhead.stopped_at_s is None]

    def _playing(self, audible: list[ServedUtterance], now_s: float) -> ServedUtterance | None:
        return next((u for u in audible if u.id in self._queue or self._playout.unplayed_s(u.playhead, now_s)), None)

    def _played_s(self, utterance: ServedUtterance, now_s: float) -> float:
        return utterance.playhead.sent_s - self._playout.unplayed_s(utterance.playhead, now_s)

    def _fade_out(self, utterance: ServedUtterance) -> None:
        if self._playout.is_flowing and utterance.is_announced:
            self.fade = utterance.outbox.fade()

    def _keep_deadline(self) -> None:
        """Correct the engine's clock, which runs on through a pause. Do so again and again until the pause ends."""
        self.close()
        self._set_lead(self._playout.lead_s(self._clock.now_s()) - self._playout.reserve_s)
        if self._playout.is_held:
            self._timer = self._clock.call_later(_PAUSED_DEADLINE_S, self._keep_deadline)


def _playheads(utterances: list[ServedUtterance]) -> list[Playhead]:
    return [utterance.playhead for utterance in utterances]
