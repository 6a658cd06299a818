"""Kokoro behind the backend seam. A stream makes its segment a clause at a time, and each clause a stage at a time."""

import logging
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from voxwire.audio.pcm import NO_SAMPLES
from voxwire.backends.base import Backend, Capabilities, Kind, Options, Patch, Voice, Work
from voxwire.backends.hub import verified_origin
from voxwire.backends.kokoro.clauses import cut_clauses, longest_clauses
from voxwire.backends.kokoro.files import KokoroFiles
from voxwire.backends.kokoro.misaki import EXTRAS
from voxwire.backends.kokoro.phonemes import FrontEnd, Transcript
from voxwire.backends.kokoro.renderer import FRAME_S, SAMPLE_RATE, Rendering
from voxwire.backends.kokoro.saved import load_renderer
from voxwire.backends.kokoro.splicer import Splicer
from voxwire.backends.kokoro.styles import Blend, StyleTables
from voxwire.base.errors import RequestError, SetupError
from voxwire.base.extras import how_to_install
from voxwire.text.language_tags import LATIN, VoiceLanguage, primary
from voxwire.text.segments import Segment
from voxwire.text.words import words_of

_log = logging.getLogger(__name__)

_CLAUSE = Kind("clause", is_divided=True)
_SLOTS_PER_THREAD = 8
_S_PER_SYMBOL, _SILENCE_S = 0.055, 0.8  # of a typical clause, until its durations are known
_TRIMMED_S = 0.5  # of that silence
_FIXED_COST_S = 0.3  # the audio that could be made in the time that a clause costs whatever its length
_TYPICAL_CLAUSE_S = 4.0
_MAX_CLAUSE_S = 30  # A mix that subtracts much can drawl for minutes, which would take gigabytes and long steps.


@dataclass(eq=False)
class KokoroStream:
    voice: Blend
    clauses: deque[Transcript]
    splicer: Splicer
    rendering: Rendering | None = None  # of the first of `clauses`
    stage: int = 0
    clause_s: float = 0.0  # its length before trimming, which is an estimate until its first stage has run
    slowness: float = 1.0  # the length of its latest clause, against a typical one of as many symbols
    next_work: Work = field(init=False)


class KokoroBackend(Backend[Blend, KokoroStream]):
    """It has no random part, so the same text and voice always give the same audio."""

    def __init__(self, files: KokoroFiles, threads: int, cache_dir: Path, slots: int | None = None) -> None:
        origin = verified_origin([files.graph, files.tokenizer, *files.voices])
        self._styles = StyleTables(files.voices)
        self._front_end = FrontEnd(files.read_vocabulary(), self._styles.languages.values())
        languages = self._usable_voices()
        self._default = next(iter(languages))
        self._renderer = load_renderer(files.graph, origin.checksums[files.graph.name], threads, cache_dir)
        self.capabilities = Capabilities(
            model="kokoro",
            description=f"Kokoro on cpu, {len(languages)} voice{'s' * (len(languages) > 1)}",
            sample_rate=SAMPLE_RATE,
            slots=slots or _SLOTS_PER_THREAD * threads,
            voices=tuple(dict.fromkeys(["default", *languages])),
            gives_timing=True,
            forecasts_work=True,
            language=languages[self._default].tag.lower(),
            voice_languages=languages | {"default": languages[self._default]},
            how_to_add_voice=self._how_to_add_voice,
            compose_voice=self._compose_voice,
            origin=origin,
        )

    def steady_work(self, options: Options) -> Work:
        return self._work(_TYPICAL_CLAUSE_S, stage=0)

    def remaining_work(self, stream: KokoroStream) -> Iterator[Work]:
        if stream.clauses:
            yield stream.next_work
        for clause in islice(stream.clauses, 1, None):
            yield self._work(stream.slowness * _typical_s(len(clause.symbols)), stage=0)

    def expected_work(self, segment: Segment, options: Options) -> Iterator[Work]:
        for symbols in longest_clauses(segment.spoken, segment.said_before):
            yield self._work(_typical_s(symbols), stage=0)

    def prepare_voice(self, voice: Voice) -> Blend:
        blend = self._styles.blend(voice.name) or self._styles.blend(self._default)
        assert blend is not None
        return blend

    def open(self, segment: Segment, voice: Blend, options: Options, lead_s: float = 0.0) -> KokoroStream:
        transcript = self._front_end.transcribe(segment, voice.language)
        # A character of the text stands in for a symbol, of which it has one or more.
        clauses = cut_clauses(transcript, said=segment.said_before)
        stream = KokoroStream(voice, deque(clauses), Splicer(words_of(segment)))
        self._start_clause(stream)
        return stream

    def step(self, streams: Sequence[KokoroStream]) -> list[Patch]:
        return [self._step(stream) for stream in streams]

    def close(self, stream: KokoroStream) -> None:
        stream.rendering = None

    def shut_down(self) -> None:
        self._renderer.shut_down()

    def _start_clause(self, stream: KokoroStream) -> None:
        stream.rendering, stream.stage, stream.clause_s = None, 0, _SILENCE_S
        if stream.clauses:
            symbols = stream.clauses[0].symbols
            stream.rendering = self._renderer.render(self._front_end.tokens(symbols), stream.voice.style(len(symbols)))
            stream.clause_s = stream.slowness * _typical_s(len(symbols))
        stream.next_work = self._work(stream.clause_s, stage=0)

    def _step(self, stream: KokoroStream) -> Patch:
        if stream.rendering is None:
            return Patch(NO_SAMPLES, last=True)
        try:
            frames_per_token = next(stream.rendering)
        except StopIteration as end:
            clause = stream.clauses.popleft()
            patch = stream.splicer.patch(clause, end.value, is_last=not stream.clauses)
            self._start_clause(stream)
            return patch
        if frames_per_token is not None:
            stream.clause_s = FRAME_S * int(frames_per_token.sum())
            stream.slowness = stream.clause_s / _typical_s(len(stream.clauses[0].symbols))
        if stream.clause_s > _MAX_CLAUSE_S:
            cause = f"this voice stretches one clause to {stream.clause_s:.0f} s, and the limit is {_MAX_CLAUSE_S} s"
            raise RequestError("too_large", f"{cause}; subtract less in the mix", "voice")
        stream.stage += 1
        stream.next_work = self._work(stream.clause_s, stream.stage)
        return Patch(NO_SAMPLES)

    def _work(self, clause_s: float, stage: int) -> Work:
        size, shares = clause_s + _FIXED_COST_S, self._renderer.stage_shares
        audio_s = max(clause_s - _TRIMMED_S, FRAME_S)
        return Work(_CLAUSE, size * sum(shares[stage:]), audio_s, part_size=size * shares[stage])

    def _usable_voices(self) -> dict[str, VoiceLanguage]:
        tags = self._styles.languages
        usable = {name: VoiceLanguage.of(tag, [LATIN]) for name, tag in tags.items() if self._front_end.reads(tag)}
        for tag, (extra, _) in EXTRAS.items():
            if tag in tags.values() and not self._front_end.reads(tag):
                message = f"Kokoro's voices for the language {tag} need the extra {extra}. {how_to_install(extra)}"
                if not usable:
                    raise SetupError(message)
                _log.info("%s", message)
        return usable

    def _compose_voice(self, name: str) -> Voice | None:
        if (blend := self._styles.blend(name)) is None:
            return None
        if not self._front_end.reads(blend.language):
            message = f"that voice's language is not installed; {self._how_to_add_voice(blend.language)}"
            raise RequestError("unsupported", message, "voice")
        return Voice(name, language=VoiceLanguage.of(blend.language, [LATIN]))

    def _how_to_add_voice(self, tag: str) -> str:
        if (language := primary(tag)) in EXTRAS and language in self._styles.languages.values():
            return f"install voxwire's {EXTRAS[language][0]} extra on the server"
        return "this Kokoro has no voice for it"


def _typical_s(symbols: int) -> float:
    return _SILENCE_S + _S_PER_SYMBOL * symbols
