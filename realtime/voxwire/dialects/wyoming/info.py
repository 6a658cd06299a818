"""Describes the server and its voices, in the form from which Home Assistant builds its menus."""

from collections.abc import Sequence

from voxwire import __version__
from voxwire.base.bounded_json import JsonObject
from voxwire.voices.library import Library
from voxwire.voices.records import Record

PROGRAM = "voxwire"


def info(model: str, library: Library, stored: list[Record], other_languages: Sequence[str]) -> JsonObject:
    """A voice with no language of its own gets `other_languages`, since Home Assistant would hide it otherwise."""
    own_languages = library.languages()
    voices = []
    for name in library.names([record for record in stored if not library.why_unusable(record)]):
        tags = [own_languages[name]] if name in own_languages else other_languages
        # These are spelled en_US, as wyoming-piper spells them, because automations must match them exactly.
        voices.append(_artifact(name, model, None) | {"languages": [tag.replace("-", "_") for tag in tags]})
    program = _artifact(PROGRAM, PROGRAM, __version__) | {"voices": voices, "supports_synthesize_streaming": True}
    return {"tts": [program]}


def _artifact(name: str, maker: str, version: str | None) -> JsonObject:
    attribution = {"name": maker, "url": ""}
    return {"name": name, "description": name, "attribution": attribution, "installed": True, "version": version}
