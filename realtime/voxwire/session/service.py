"""What all sessions share: the engine, the limits and the voices."""

import logging
import secrets
import statistics
import time
from collections import deque

from voxwire.backends.base import Options, Voice
from voxwire.config import Config
from voxwire.engine.core import Engine
from voxwire.engine.first_audio import FirstAudio
from voxwire.errors import RequestError, quoted
from voxwire.session.anchors import Anchors
from voxwire.session.marker import Aligner
from voxwire.session.messages import DEFAULT_SAMPLE_RATE, Event, SpeakOptions
from voxwire.text.language import named
from voxwire.text.normalizer import Lexicon
from voxwire.text.reader import Style
from voxwire.voices.library import Library

_log = logging.getLogger(__name__)

_EVERY_MODELS_OPTIONS = frozenset({"voice", "sample_rate", "live", "marks", "speed", "seed", "language", "normalize"})
_NOT_ON_A_TRACK = ("sample_rate", "live")
_RECENT_S = 2.0


class Service:
    def __init__(
        self, engine: Engine, config: Config, voices: Library, anchors: Anchors | None, aligner: Aligner | None
    ) -> None:
        self.engine, self.limits, self.voices, self.aligner = engine, config.limits, voices, aligner
        self.uses_model_timing = engine.capabilities.gives_timing and config.marks.source != "estimate"
        self._first_packets: deque[tuple[float, float]] = deque(maxlen=256)  # when, and milliseconds; the oldest go
        self._model, self._anchors = engine.capabilities.model, anchors
        self._text, self._lexicon = config.text, Lexicon(config.text.lexicon)
        self.stall_s = config.text.stall_ms / 1000

    def supports(self, is_paced: bool = False) -> list[str]:
        options = _EVERY_MODELS_OPTIONS | self.engine.capabilities.options
        return sorted(options.difference(_NOT_ON_A_TRACK if is_paced else ()))

    def recent_first_packet_ms(self) -> float | None:
        """The median among the utterances that have just ended."""
        recent = [ms for at_s, ms in self._first_packets if at_s > time.monotonic() - _RECENT_S]
        return statistics.median_high(recent) if recent else None

    def ready_event(self, session_id: str, is_paced: bool) -> Event:
        return {
            "type": "ready",
            "session": session_id,
            "model": self._model,
            "sample_rate": DEFAULT_SAMPLE_RATE,
            "realtime": self.engine.realtime,
            "supports": self.supports(is_paced),
            "limits": self.limits.model_dump(include={"max_text_chars", "max_message_bytes", "max_queued_utterances"}),
        }

    def resolve(
        self, asked: SpeakOptions, is_paced: bool, voice: Voice | None
    ) -> tuple[Voice, Options, FirstAudio | None]:
        supports = self.supports(is_paced)
        if lacking := [name for name in asked.chosen() if name not in supports]:
            who = "a WebRTC call" if lacking[0] in _NOT_ON_A_TRACK else self._model
            raise RequestError("unsupported", f"{who} has no option {lacking[0]}; it has {', '.join(supports)}")
        voice = voice or self.voices.get(asked.voice)
        instructions = ", ".join(filter(None, (voice.description, asked.instructions))) or None
        seed = secrets.randbits(32) if asked.seed is None else asked.seed
        voice, first_audio = self._anchors.resolve(voice, instructions) if self._anchors else (voice, None)
        return voice, Options(seed, instructions, asked.cfg_value, asked.inference_timesteps), first_audio

    def style(self, asked: SpeakOptions) -> Style:
        language = named(asked.language) or named(self._text.language) or named(self.engine.capabilities.language)
        normalizes = self._text.normalize if asked.normalize is None else asked.normalize
        return Style(language, normalizes, self._lexicon, self._text.sentence_pause_ms / 1000)

    def record(self, session_id: str, done: Event, text_chars: int) -> None:
        """One line for each utterance. It never holds the text."""
        figures = {
            "reason": done["reason"],
            "chars": text_chars,
            "audio_ms": done["audio_ms"],
            **(done["timing"] or {}),
        }
        if done["timing"]:
            self._first_packets.append((time.monotonic(), done["timing"]["first_packet_ms"]))
        if "error" in done:
            figures["error"] = done["error"]["code"]
        line = " ".join(f"{name}={value}" for name, value in figures.items())
        _log.info("utterance session=%s id=%s %s", session_id, quoted(done["id"]), line)
