"""Works out how to serve a speech request: its voice, its session options, and which of its fields have no effect."""

import math
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import quote

from voxwire.access.accounts import Caller
from voxwire.audio.codecs import TELEPHONE_CODECS, TELEPHONE_RATE
from voxwire.audio.encode import rate_for
from voxwire.backends.base import Voice
from voxwire.base.bounded_json import JsonObject
from voxwire.base.errors import RequestError
from voxwire.dialects.leniency import Leniency
from voxwire.dialects.openai.requests import ExtraParams, SpeechItem, SpeechSettings
from voxwire.session.service import Service
from voxwire.text.description import MAX_DESCRIPTION_CHARS, leading_description
from voxwire.text.surrogates import SurrogateJoiner
from voxwire.voices.choice import speaks

_MAX_NAMES, _MAX_NAME_CHARS = 32, 64  # The names of ignored fields are the caller's own text, and go into a header.


class Caveats(NamedTuple):
    """What a response admits about a request that these APIs speak, but not quite as it was asked."""

    ignored: list[str]  # the fields that had no effect
    warning: str | None  # the message with which the native protocol would have refused it


class Plan:
    """A request's settings, translated to the options of a session's commands."""

    def __init__(self, service: Service, asked: SpeechSettings, voice: Voice, default_rate: int) -> None:
        self.voice, self.format, self._chooser = voice, asked.response_format, service.voices.chooser
        usual_rate = TELEPHONE_RATE if self.format in TELEPHONE_CODECS else default_rate
        self.sample_rate = rate_for(self.format, asked.sample_rate or usual_rate)
        model = service.engine.capabilities
        self.takes_description = model.describes_in_brackets and not voice.prompt
        self.max_whole_s = service.limits.max_whole_response_s
        self.max_audio_s = (asked.max_new_tokens or math.inf) * (model.token_s or math.inf) / asked.speed
        self.captions = asked.captions if isinstance(asked, SpeechItem) else None
        needs_marks = asked.word_timestamps or self.captions is not None

        wished = asked.extra_params.model_dump(include=set(ExtraParams.model_fields), exclude_none=True)
        wished |= asked.model_dump(include={"instructions", "language"}, exclude_none=True)
        unsupported = (wished.keys() - service.supports()) | (set() if speaks(voice, asked.language) else {"language"})
        self.options = {name: value for name, value in wished.items() if name not in unsupported}
        self.options |= asked.model_dump(include={"speed", "seed", "normalize", "lexicon"})
        self.options |= {"sample_rate": self.sample_rate, "voice": voice.name, "marks": needs_marks}
        _check_length(self.options.get("instructions"), "instructions")
        self._ignored = _ignored_fields(asked, unsupported, has_tokens=bool(model.token_s))
        self._language_refusal = self._chooser.language_refusal(asked.language)

    def caveats(self, text: str) -> Caveats:
        script_refusal = self._chooser.script_refusal(self.voice, text)
        refusal = self._language_refusal or script_refusal
        return Caveats(self._ignored + ["script"] * bool(script_refusal), refusal.message if refusal else None)

    def options_for(self, text: str) -> tuple[JsonObject, int]:
        """Return the options with any description in brackets that the text begins with, and where its words begin."""
        description, start = leading_description(text) if self.takes_description else (None, 0)
        description = SurrogateJoiner().push(description or "")
        instructions = ", ".join(filter(None, (self.options.get("instructions"), description))) or None
        _check_length(instructions, "instructions and the description in brackets")
        return self.options | {"instructions": instructions}, start

    def check_whole(self, audio_s: float, subject: str) -> None:
        if audio_s > self.max_whole_s:
            limit = f"{self.max_whole_s:g} s, the limit for audio that is sent whole (limits.max_whole_response_s)"
            raise RequestError("too_large", f"{subject} over {limit}; stream it, or send less text", "input")


@dataclass(frozen=True)
class Context:
    """What the routes under one prefix, such as `/v1`, are given. It makes their requests' plans."""

    get_service: Callable[[], Service]
    sample_rate: int  # unless a request names one
    send_timeout_s: float
    leniency: Leniency

    async def plan(self, service: Service, caller: Caller, asked: SpeechSettings, voice: Voice | None = None) -> Plan:
        return Plan(service, asked, voice or await self.voice(service, caller, asked), self.sample_rate)

    async def voice(self, service: Service, caller: Caller, asked: SpeechSettings) -> Voice:
        """Return the voice that a request names, or make one from the recordings that it brings."""
        key = caller.account.name
        if asked.ref_audio or asked.references or asked.prompt_audio:
            caller.require_key("clone a recording")
            caller.account.count_request(time.monotonic())
        if asked.ref_audio and asked.references:
            raise RequestError("invalid_request", "send ref_audio or references, not both", "references")
        if asked.prompt_audio or asked.prompt_text:
            if asked.references or asked.ref_text or not (asked.prompt_audio and asked.prompt_text):
                rule = "prompt_audio and prompt_text go together, and with neither ref_text nor references"
                raise RequestError("invalid_request", rule, "prompt_audio")
            clips = asked.ref_audio, asked.prompt_audio
            return await service.voices.from_clips(key, *clips, asked.prompt_text, asked.denoise)
        if asked.references:
            clip, transcript = asked.references[0].audio_path, asked.references[0].text or asked.ref_text
            return await service.voices.from_clip(key, clip, transcript, asked.denoise)
        if asked.ref_audio:
            return await service.voices.from_clip(key, asked.ref_audio, asked.ref_text, asked.denoise)
        if asked.ref_text:
            raise RequestError("invalid_request", "ref_text needs the ref_audio that it transcribes", "ref_text")
        language = service.language_for(asked.language)
        voice = await self.leniency.find_voice(service, key, asked.voice, language)
        return voice or await service.voices.get(key, "default", language)


def _check_length(instructions: str | None, what: str) -> None:
    if instructions and len(instructions) > MAX_DESCRIPTION_CHARS:
        cause = f"{what} have {len(instructions)} characters, and this model takes {MAX_DESCRIPTION_CHARS}"
        raise RequestError("invalid_request", cause, "instructions")


def _ignored_fields(asked: SpeechSettings, unsupported: Collection[str], has_tokens: bool) -> list[str]:
    """Name the fields that have no effect, percent-encoded. `unsupported` holds those that the model lacks."""
    clones = bool(asked.ref_audio or asked.references or asked.prompt_audio)
    without_effect = {
        "task_type": asked.task_type,
        "max_new_tokens": asked.max_new_tokens and not has_tokens,
        "voice": clones and asked.voice != "default",
        "denoise": asked.denoise and not clones,
        "ref_text": asked.ref_text and any(reference.text for reference in asked.references),
    }
    names = [*sorted(unsupported), *(name for name, is_ignored in without_effect.items() if is_ignored)]
    names += asked.model_extra or ()
    names += (f"extra_params.{name}" for name in asked.extra_params.model_extra or ())
    names += (f"references.{name}" for reference in asked.references for name in reference.model_extra or ())
    encoded = [quote(name[:_MAX_NAME_CHARS], errors="replace")[:_MAX_NAME_CHARS] for name in names[:_MAX_NAMES]]
    return encoded + ["..."] * (len(names) > _MAX_NAMES)
