"""Lists the Piper voices that can be downloaded. The hub's index has no licences, so each voice's card is read too."""

import re
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from pydantic import BaseModel, TypeAdapter, ValidationError

from voxwire.backends.hub import download, snapshot_of
from voxwire.backends.piper.files import REPOSITORY
from voxwire.base.errors import SetupError, first_line, quoted
from voxwire.text.language_tags import language_tag, primary

_DOWNLOADS_AT_ONCE = 8
_MAX_FAILURES = 3  # After these, the hub is taken to be out of reach.
_CARD_LINE = re.compile(r"(?im)^\W*(licen[sc]e|url)\W*?:[ \t]*(\S.*)")


class HubVoice(NamedTuple):
    name: str
    language: str
    speakers: int
    size_bytes: int
    licence: str | None  # of its training data, as its card words it; None if the card could not be fetched


class _IndexedFile(BaseModel):
    size_bytes: int


class _IndexedVoice(BaseModel):
    num_speakers: int
    files: dict[str, _IndexedFile]


def hub_voices(language: str | None) -> list[HubVoice]:
    """Return the voices of a language, or all of them. A language with a region, such as en-GB, gets only its own."""
    index_path, failures = download(REPOSITORY, "voices.json"), list[SetupError]()
    try:
        index = TypeAdapter(dict[str, _IndexedVoice]).validate_json(index_path.read_bytes())
    except (OSError, ValidationError) as error:
        raise SetupError(
            f"{index_path.resolve()} is damaged ({first_line(error)}): delete it, and try again"
        ) from error
    tags, wanted = {name: name.partition("-")[0].replace("_", "-") for name in index}, language_tag(language)
    names = sorted(name for name, tag in tags.items() if wanted in (None, tag, primary(tag)))
    if not names:
        known = ", ".join(sorted(set(tags.values())))
        raise SetupError(f"no Piper voice speaks {quoted(language)}; the languages are {known}")

    def described(name: str) -> HubVoice:
        voice, licence = index[name], None
        card = next((file for file in voice.files if file.endswith("/MODEL_CARD")), None)
        if card and len(failures) < _MAX_FAILURES:
            try:
                licence = _licence_in(download(REPOSITORY, card, snapshot_of(index_path)).read_text("utf-8", "replace"))
            except SetupError as error:
                failures.append(error)
        return HubVoice(
            name, tags[name], voice.num_speakers, sum(it.size_bytes for it in voice.files.values()), licence
        )

    with ThreadPoolExecutor(_DOWNLOADS_AT_ONCE) as threads:
        return list(threads.map(described, names))


def _licence_in(card: str) -> str:
    lines = [(key.lower(), value.strip()) for key, value in _CARD_LINE.findall(card)]
    licence = "; ".join(dict.fromkeys(value for key, value in lines if key != "url")) or "not stated"
    if licence.lower() == "see url" and (url := dict(lines).get("url")):
        licence = f"see {url}"
    return "".join(filter(str.isprintable, licence))
