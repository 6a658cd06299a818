"""What all sessions share: the engine, the limits and the voices."""

import logging
import secrets

from voxwire.backends.base import Options, Voice
from voxwire.config import LimitsConfig
from voxwire.engine.core import Engine
from voxwire.errors import RequestError, quoted
from voxwire.session.messages import DEFAULT_SAMPLE_RATE, Event, SpeakOptions

_log = logging.getLogger(__name__)

_EVERY_MODELS_OPTIONS = frozenset({"voice", "sample_rate", "live", "seed"})
_LISTED_VOICES = 10


class Service:
    def __init__(self, engine: Engine, limits: LimitsConfig) -> None:
        self.engine, self.limits = engine, limits
        self._model = engine.capabilities.model
        self._supports = sorted(_EVERY_MODELS_OPTIONS | engine.capabilities.options)
        self._voices = {name: Voice(name) for name in engine.capabilities.voices}

    def ready_event(self, session_id: str) -> Event:
        return {
            "type": "ready",
            "session": session_id,
            "model": self._model,
            "sample_rate": DEFAULT_SAMPLE_RATE,
            "realtime": self.engine.realtime,
            "supports": self._supports,
            "limits": self.limits.model_dump(include={"max_text_chars", "max_message_bytes", "max_queued_utterances"}),
        }

    def resolve(self, asked: SpeakOptions) -> tuple[Voice, Options]:
        if lacking := [name for name in asked.chosen() if name not in self._supports]:
            raise RequestError(
                "unsupported", f"{self._model} has no option {', '.join(lacking)}; it has {', '.join(self._supports)}"
            )
        if asked.voice not in self._voices:
            names = ", ".join(list(self._voices)[:_LISTED_VOICES]) + "…" * (len(self._voices) > _LISTED_VOICES)
            raise RequestError("unknown_voice", f"there is no voice {quoted(asked.voice)}; there are: {names}")
        seed = secrets.randbits(32) if asked.seed is None else asked.seed
        return self._voices[asked.voice], Options(seed, asked.instructions, asked.cfg_value, asked.inference_timesteps)

    def record(self, session_id: str, done: Event, text_chars: int) -> None:
        """One line for each utterance. It never holds the text."""
        figures = {
            "reason": done["reason"],
            "chars": text_chars,
            "audio_ms": done["audio_ms"],
            **(done["timing"] or {}),
        }
        if "error" in done:
            figures["error"] = done["error"]["code"]
        line = " ".join(f"{name}={value}" for name, value in figures.items())
        _log.info("utterance session=%s id=%s %s", session_id, quoted(done["id"]), line)
