"""Holds what all the sessions of a server share."""

import logging
import secrets
import statistics
from collections import deque
from dataclasses import replace
from functools import partial

from voxwire.access.accounts import Caller
from voxwire.backends.base import Options, Voice
from voxwire.base.clock import Clock
from voxwire.base.errors import RequestError
from voxwire.base.throttle import Throttle
from voxwire.config import Config
from voxwire.engine.core import Engine
from voxwire.marks.choice import choose_sources
from voxwire.marks.source import MarkSource
from voxwire.monitoring.logs import log_event
from voxwire.monitoring.metrics import Metrics
from voxwire.session.cache import MAX_CACHED_CHARS, Cache
from voxwire.session.cast import Cast, ResolvedVoice
from voxwire.session.commands import Speak, UtteranceOptions
from voxwire.session.events import Done
from voxwire.session.host_load import HostLoad
from voxwire.session.lifetime import SessionRegistry
from voxwire.session.mailbox import Mailbox
from voxwire.session.utterance import ServedUtterance
from voxwire.session.voice_worker import VoiceWorker
from voxwire.text.language import UNKNOWN, Language, detect, named
from voxwire.text.lexicon import Lexicon
from voxwire.text.reader import Style
from voxwire.text.scanning.ssml import AZURE_VOICE
from voxwire.text.segments import Manner
from voxwire.voices.anchors import Anchors
from voxwire.voices.choice import ScriptCheck, reading_language
from voxwire.voices.library import Library

_log = logging.getLogger(__name__)

_EVERY_MODELS_OPTIONS = frozenset(
    "voice sample_rate format bit_rate live marks face speed seed language normalize lexicon".split()
)
_NOT_ON_A_TRACK = ("sample_rate", "format", "bit_rate", "live")
_NOT_LOGGED = {"text", "id", "lexicon"}
_RECENT_S = 2.0
IN_PROCESS = "in_process"  # the "transport" of the server's and the library's own sessions, which are not logged


class Service:
    """Gives sessions the server's engine, voices, cache and settings, and records how their utterances end."""

    def __init__(
        self,
        engine: Engine,
        config: Config,
        voices: Library,
        anchors: Anchors | None,
        aligner: MarkSource | None,
        metrics: Metrics,
        throttle: Throttle,
        clock: Clock,
    ) -> None:
        self.engine, self.limits, self.voices = engine, config.limits, voices
        self.metrics, self.registry, self.cache = metrics, SessionRegistry(), Cache(1e6 * config.cache.max_mb, clock)
        self.voice_worker = VoiceWorker(clock)
        self.mailbox, self.throttle, self.clock = Mailbox(clock), throttle, clock
        self.host_load = HostLoad()
        gives_timing = engine.capabilities.gives_timing
        self.mark_source, self.cheap_mark_source = choose_sources(config.marks.source, gives_timing, aligner)
        self._first_packets: deque[tuple[float, float]] = deque(maxlen=256)  # when, and milliseconds; the oldest go
        self._model, self._anchors = engine.capabilities.model, anchors
        self._config, self._text, self._lexicon = config, config.text, Lexicon(config.text.lexicon)
        self.stall_s = config.text.stall_ms / 1000

    def supports(self, is_paced: bool = False) -> list[str]:
        options = _EVERY_MODELS_OPTIONS | self.engine.capabilities.options
        return sorted(options.difference(_NOT_ON_A_TRACK if is_paced else ()))

    def recent_first_packet_ms(self) -> float | None:
        """Return the median first packet of the utterances that have just ended."""
        recent = [ms for at_s, ms in self._first_packets if at_s > self.clock.now_s() - _RECENT_S]
        return statistics.median_high(recent) if recent else None

    def check_options(self, asked: UtteranceOptions, is_paced: bool) -> None:
        supports = self.supports(is_paced)
        if lacking := [name for name in asked.chosen() if name not in supports]:
            who = "a WebRTC call" if lacking[0] in _NOT_ON_A_TRACK else self._model
            raise RequestError("unsupported", f"{who} has no option {lacking[0]}; it has {', '.join(supports)}")
        if refusal := self.voices.chooser.language_refusal(asked.language):
            raise refusal

    def language_for(self, asked_language: str | None) -> str | None:
        """Return the request's language, or else the server's. Returns None if both are `auto`."""
        return next((name for name in (asked_language, self._text.language) if named(name)), None)

    def own_voice(self, asked: UtteranceOptions) -> Voice | None:
        """Return the voice for a request at once, if it is one of the model's own."""
        return self.voices.own_voice(asked.voice, self.language_for(asked.language))

    async def resolve_voice(
        self, key: str, asked: Speak, chosen: Voice | None, checks_script: bool, earlier_language: Language = UNKNOWN
    ) -> ResolvedVoice:
        chosen = chosen or await self.voices.get(key, asked.voice)
        instructions = _instructions(chosen, asked)
        voice, first_audio = await self._anchors.resolve(key, chosen, instructions) if self._anchors else (chosen, None)
        language = self.language_for(asked.language)
        options, cache_key = Options(0, instructions, asked.cfg_value, asked.inference_timesteps, language), None
        if self._config.cache.max_mb and not (asked.more or first_audio) and len(asked.text) <= MAX_CACHED_CHARS:
            reading = asked.normalize, frozenset((asked.lexicon or {}).items()), earlier_language
            request = key, asked.text, reading, asked.seed, options
            # What HTTP has spoken in spite of its script must not answer for a request that would be refused.
            if not self.voices.chooser.script_refusal(chosen, asked.text):
                cache_key = self.cache.key((chosen, voice), request)
        seed = secrets.randbits(32) if asked.seed is None else asked.seed
        # Some servers have a fixed default seed, with which they would always invent the same speaker.
        needs_seed = asked.seed is not None or first_audio is not None
        own_voice = voice.name if voice.name in self.engine.capabilities.voice_languages else None
        options = replace(options, seed=seed, is_live=asked.live, needs_seed=needs_seed, own_voice=own_voice)
        check = ScriptCheck(self.voices.chooser, chosen) if checks_script and chosen.language else None
        return ResolvedVoice(voice, options, first_audio, cache_key, check)

    def cast(self, key: str, asked: Speak, own: ResolvedVoice) -> Cast:
        """Return the means to find the voices that an utterance's SSML asks for. `own` is its request's."""

        def name_for(manner: Manner) -> str | None:
            voice = self._voice_with_language(asked, own.voice, manner)
            return manner.voice if voice is None else None if voice is own.voice else voice.name

        async def find(name: str) -> ResolvedVoice:
            # Every document for Azure names one of its voices, which few servers have.
            if not (voice := await (self.voices.find if AZURE_VOICE.fullmatch(name) else self.voices.get)(key, name)):
                return own
            found = await self.resolve_voice(key, asked, voice, checks_script=own.script_check is not None)
            return replace(found, options=replace(found.options, seed=own.options.seed))

        return Cast(own, name_for, find)

    async def prepare_speaker(self, key: str, asked: UtteranceOptions, chosen: Voice) -> None:
        if self._anchors:
            await self._anchors.prepare(key, chosen, _instructions(chosen, asked))

    def style(self, asked: UtteranceOptions, voice: Voice | None, earlier_text: str = "") -> Style:
        wished = self.language_for(asked.language)
        language = named(reading_language(voice, wished) or wished or self.engine.capabilities.language)
        normalizes = self._text.normalize if asked.normalize is None else asked.normalize
        lexicon = Lexicon(asked.lexicon, self._lexicon) if asked.lexicon else self._lexicon
        # A finished utterance keeps its style, which must not keep a stored voice alive.
        language_in = partial(self._language_in, asked, voice if voice and voice.language else None)
        earlier = detect(earlier_text, "") if earlier_text and normalizes and not language else UNKNOWN
        return Style(language, normalizes, lexicon, self._text.sentence_pause_ms / 1000, language_in, earlier)

    def _language_in(self, asked: UtteranceOptions, own: Voice | None, manner: Manner) -> str | None:
        return reading_language(self._voice_with_language(asked, own, manner), manner.language) or manner.language

    def _voice_with_language(self, asked: UtteranceOptions, own: Voice | None, manner: Manner) -> Voice | None:
        """Return who speaks in that manner, if it is a voice that speaks only one language. `own` is the request's."""
        wished = self.language_for(asked.language)
        if manner.voice and (voice := self.voices.own_voice(manner.voice, manner.language or wished)):
            return voice if voice.language else None
        if not (own and own.language) or (manner.voice and not AZURE_VOICE.fullmatch(manner.voice)):
            return None
        is_default = manner.language and own is self.voices.own_voice("default", wished)
        return self.voices.chooser.for_language(own, manner.language) if is_default else own

    def record(self, caller: Caller, session_id: str, done: Done, utterance: ServedUtterance | None) -> None:
        """Count an utterance that has ended, and log one line for it. A refused `Speak` has no `utterance`."""
        if caller.transport == IN_PROCESS:
            return
        code = done.error.code if done.error else None
        self.metrics.count_utterance(caller.transport, done.reason, done.audio_ms, code)
        if done.timing:
            self.metrics.observe_timing(caller.transport, done.timing, utterance is not None and utterance.speak.live)
            self._first_packets.append((self.clock.now_s(), done.timing.first_packet_ms))
        who = {"request_id": caller.request_id, "session": session_id, "id": done.id, "key": caller.account.name}
        where = {"transport": caller.transport, "model": self._model}
        text = utterance.text if utterance else ""
        outcome = {"reason": done.reason, "error": code, "chars": len(text)}
        figures = {"audio_ms": done.audio_ms, **(done.timing.figures() if done.timing else {})}
        parameters = utterance.speak.model_dump(exclude=_NOT_LOGGED) | {"seed": utterance.seed} if utterance else {}
        if face := utterance and utterance.speak.face:
            parameters |= {"face": face.format, "fps": face.fps}
        words = {"text": text} if self._config.log.text else {"instructions": None}
        revision = {"revision": self.engine.capabilities.origin.revision}
        log_event(_log, "utterance", who | outcome | figures | where | revision | parameters | words)


def _instructions(voice: Voice, asked: UtteranceOptions) -> str | None:
    return ", ".join(filter(None, (voice.description, asked.instructions))) or None
