"""Every voice that a request can name: the model's own, stored ones, aliases, and clips sent along."""

import asyncio
import hashlib
import logging
import re
import time
import unicodedata
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

from voxwire.audio.pcm import from_s16le
from voxwire.backends.base import Capabilities, Recording, Voice
from voxwire.config import VoicesConfig
from voxwire.errors import RequestError, quoted
from voxwire.voices.fetch import Fetcher
from voxwire.voices.recordings import Decoded, decode_recording
from voxwire.voices.store import Consent, Record, Sample, Store, name_key, recording_file
from voxwire.voices.transcripts import Findings, TranscriptChecker

_log = logging.getLogger(__name__)

_T = TypeVar("_T")

_MAX_NAME_CHARS = 64
# Clients write names into pages unescaped, and put them in URL paths.
_UNSAFE_NAME = re.compile(r"""[<>&"'`/\\]|^\.+$""")
_LISTED_VOICES = 10
_MAX_DECODING = 32  # recordings in hand; past it, the next is refused


@dataclass(frozen=True)
class Upload:
    content: bytes
    mime_type: str
    consent: str
    transcript: str | None
    denoise: bool


class Library:
    """What a model derives from a `Voice` lives as long as that object: while it is cached here, or being spoken."""

    def __init__(
        self, store: Store, config: VoicesConfig, capabilities: Capabilities, checker: TranscriptChecker | None = None
    ) -> None:
        self._store, self._config, self._capabilities = store, config, capabilities
        self._checker = checker
        self._fetcher = Fetcher(config.allowed_networks, config.fetch_timeout_s)
        self._built_in = {name_key(name): Voice(name) for name in capabilities.voices}
        self._aliases = {name_key(alias): name for alias, name in config.aliases.items()}
        self._records = {name_key(record.name): record for record in store.read_all()}
        # Past `max_prepared`, the least recently used go. Two, so that one-off clips cannot push stored voices out.
        self._stored: OrderedDict[str, Voice] = OrderedDict()
        self._clips: OrderedDict[object, Voice] = OrderedDict()
        self._decoder, self._decoding = ThreadPoolExecutor(1, "voxwire-recordings"), 0
        self._changing = asyncio.Lock()

    @property
    def records(self) -> list[Record]:
        return sorted(self._records.values(), key=lambda record: name_key(record.name))

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self._capabilities.voices, *(r.name for r in self.records), *self._config.aliases]))

    def knows(self, name: str) -> bool:
        return any(name_key(name) in names for names in (self._aliases, self._built_in, self._records))

    def is_alias(self, name: str) -> bool:
        return name_key(self._aliases.get(name, name)) != name

    def get(self, name: str) -> Voice:
        name = self._aliases.get(name_key(name), name)
        if name_key(name) == "default":  # An alias may name the default, which may be an alias itself.
            name = self._aliases.get("default", name)
        if (key := name_key(name)) in self._built_in:
            return Voice("random") if key == "random" else self._built_in[key]  # Each is anchored by itself.
        if (record := self._records.get(key)) is None:
            names = ", ".join(self.names[:_LISTED_VOICES]) + "…" * (len(self.names) > _LISTED_VOICES)
            raise RequestError("unknown_voice", f"there is no voice {quoted(name)}; there are: {names}")
        if reason := self.why_unusable(record):
            raise RequestError("unsupported", reason)
        if key not in self._stored and record.sample:
            self._stored[key] = _cloned(record.name, self._store.read_recording(record), record.sample.transcript)
        return self._used(self._stored, key) if record.sample else Voice(record.name, description=record.description)

    def why_unusable(self, record: Record) -> str | None:
        model = self._capabilities.model
        if record.sample and not self._capabilities.can_clone:
            return f"{model} cannot clone, so it cannot speak as {quoted(record.name)}; voxcpm2 can"
        if not record.sample and "instructions" not in self._capabilities.options:
            return f"{model} cannot follow a description, so it cannot speak as {quoted(record.name)}; voxcpm2 can"
        return None

    async def from_clip(self, uri: str, transcript: str | None, denoise: bool) -> Voice:
        if not self._capabilities.can_clone:
            raise RequestError(
                "unsupported", f"{self._capabilities.model} cannot clone, so it takes no ref_audio; voxcpm2 can"
            )
        content = await self._fetcher.fetch(uri)
        key = hashlib.sha256(content).digest(), transcript, denoise
        if key not in self._clips:
            decoded = await self._decode(content, denoise)
            recording = Recording(from_s16le(decoded.pcm), decoded.sample_rate)
            self._clips.setdefault(key, _cloned("ref_audio", recording, transcript))
        return self._used(self._clips, key)

    async def add(self, name: str, description: str | None, upload: Upload | None) -> tuple[Record, Findings]:
        """Replaces a stored voice of that name."""
        name, now = self._checked_name(name), int(time.time())
        sample, content, findings = None, None, Findings()
        if upload:
            decoded = await self._decode(upload.content, upload.denoise)
            content, sha256 = recording_file(decoded)
            checker = self._checker
            findings = await checker.check(decoded, upload.transcript) if checker else Findings(decoded.warnings)
            sample = Sample(
                sha256=sha256,
                transcript=upload.transcript,
                upload_bytes=len(upload.content),
                upload_mime_type=upload.mime_type,
                denoised=upload.denoise,
                consent=Consent(
                    statement=upload.consent, given_at=now, upload_sha256=hashlib.sha256(upload.content).hexdigest()
                ),
            )
        record = Record(name=name, created_at=now, description=description, sample=sample)
        await self._change(name, record, lambda: self._store.write(record, content))
        return record, findings

    async def delete(self, name: str) -> Record:
        if (record := self._records.get(name_key(name))) is None:
            raise RequestError("unknown_voice", f"there is no stored voice {quoted(name)}")
        await self._change(name, None, lambda: self._store.delete(name))
        return record

    async def _change(self, name: str, record: Record | None, on_disk: Callable[[], None]) -> None:
        key = name_key(name)
        async with self._changing:
            if record and key not in self._records and len(self._records) >= self._config.max_stored:
                raise RequestError(
                    "too_large", f"{len(self._records)} voices are stored, which is the limit: delete one"
                )
            try:
                await asyncio.to_thread(on_disk)
            except OSError as error:
                _log.error("cannot change the voice store: %s", error)
                raise RequestError("internal", f"the voice store cannot be written: {error.strerror}") from error
            self._stored.pop(key, None)
            replaced = self._records.pop(key, None)
            if record:
                self._records[key] = record
        # Only now that nothing can ask for it.
        if (
            replaced
            and replaced.sample
            and not (record and record.sample and record.sample.sha256 == replaced.sample.sha256)
        ):
            self._store.discard_recording(replaced)

    async def _decode(self, content: bytes, denoise: bool) -> Decoded:
        if self._decoding >= _MAX_DECODING:
            raise RequestError("overloaded", f"{_MAX_DECODING} recordings are waiting to be decoded; try again later")
        self._decoding += 1
        try:
            return await asyncio.wrap_future(self._decoder.submit(decode_recording, content, denoise))
        finally:
            self._decoding -= 1

    def _checked_name(self, name: str) -> str:
        name = unicodedata.normalize("NFC", name.strip())
        is_visible = all(c.isprintable() or c in "\u200c\u200d" for c in name)  # Some scripts spell with joiners.
        if not (0 < len(name) <= _MAX_NAME_CHARS and is_visible) or _UNSAFE_NAME.search(name):
            rule = f"1 to {_MAX_NAME_CHARS} characters: no slash, quote, ampersand, angle bracket or control character"
            raise RequestError("invalid_request", f"a voice's name must have {rule}; got {quoted(name)}")
        if name_key(name) in self._built_in or name_key(name) in self._aliases or name_key(name) == "random":
            raise RequestError(
                "invalid_request", f"{quoted(name)} is a built-in voice or an alias: choose another name"
            )
        return name

    def _used(self, cache: OrderedDict[_T, Voice], key: _T) -> Voice:
        cache.move_to_end(key)
        while len(cache) > self._config.max_prepared:
            cache.popitem(last=False)
        return cache[key]


def _cloned(name: str, recording: Recording, transcript: str | None) -> Voice:
    """With a transcript the model continues the recording, which copies its manner as well as its timbre."""
    if not transcript:
        return Voice(name, reference=recording)
    is_spaced = unicodedata.east_asian_width(transcript[-1]) not in "WF"
    return Voice(name, prompt=recording, prompt_text=transcript + " " * is_spaced)
