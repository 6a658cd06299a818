"""Joins a session to its user's microphone: it carries out `Listen`, and passes the audio on to be judged."""

from collections.abc import Callable

from voxwire.audio.pcm import BYTES_PER_SAMPLE
from voxwire.base.clock import Clock
from voxwire.base.errors import RequestError
from voxwire.base.throttle import Allowance
from voxwire.session.commands import Listen
from voxwire.session.ear import Ear
from voxwire.session.events import Listening, Refused
from voxwire.session.microphone import Interruptible, Microphone
from voxwire.session.voice_worker import VoiceWorker

# A frame in real time is not charged to the session's allowance, unless it is shorter than a browser's shortest.
_MAX_FREE_FRAMES_PER_S, _FRAME_COST_S = 400, 0.0001


class Hearing:
    """Every session has one. It costs nothing until a `Listen` or a call's track opens it."""

    def __init__(
        self, session: Interruptible, worker: VoiceWorker, clock: Clock, intake: Allowance, is_call: bool
    ) -> None:
        self._session, self._worker, self._clock, self._intake, self._is_call = session, worker, clock, intake, is_call
        self.microphone = Microphone(session, clock)
        self._ear: Ear | None = None
        self._forward: Callable[[bytes], None] | None = None
        self._is_closed = False

    @property
    def takes_frames(self) -> bool:
        """Whether the client may send its audio as binary frames."""
        return self._ear is not None and not self._is_call

    def open_track(self, sample_rate: int, forward: Callable[[bytes], None]) -> None:
        """Listen to a call's track. `forward` gets the audio at 16 kHz whenever the options ask for that."""
        self._ear, self._forward = self._new_ear(sample_rate), forward

    def listen(self, listen: Listen) -> None:
        """Carry out the command, or raise its refusal and change nothing."""
        options = self.microphone.options.model_copy(update=listen.model_dump(exclude_unset=True))
        if self._is_closed:
            return
        if self._is_call:
            if listen.sample_rate:
                raise RequestError("unsupported", "a WebRTC call has no option sample_rate: its track has its own")
            if not self._ear:
                raise RequestError("invalid_request", "this call's offer sends no audio: make it sendrecv")
        elif options.forward:
            raise RequestError("unsupported", "only a WebRTC call has the option forward")
        elif not options.sample_rate:
            raise RequestError("invalid_request", "sample_rate is required")
        elif self._ear:
            self._ear.set_sample_rate(options.sample_rate)
        else:
            self._worker.check_room()
            self._ear = self._new_ear(options.sample_rate)
        at_ms = self._ear.catch_up()
        self._ear.on_audio = self._forward if options.forward else None
        self._session.announce(Listening(options, at_ms))
        self.microphone.set_options(options)

    def hear(self, pcm: bytes) -> None:
        """Take the microphone's next s16le."""
        if self._ear and not self._is_closed:
            now_s = self._clock.now_s()
            is_tiny = len(pcm) // BYTES_PER_SAMPLE * _MAX_FREE_FRAMES_PER_S < self._ear.sample_rate
            if not self._ear.hear(pcm, now_s) or is_tiny:
                self._intake.spend(_FRAME_COST_S, now_s)

    def close(self) -> None:
        self._is_closed, self._forward = True, None
        self.microphone.close()
        if self._ear:
            self._ear.close()

    def _new_ear(self, sample_rate: int) -> Ear:
        return Ear(self._worker, sample_rate, self.microphone.hear, self._on_error)

    def _on_error(self, error: RequestError) -> None:
        self._session.announce(Refused(None, error, "microphone"))
