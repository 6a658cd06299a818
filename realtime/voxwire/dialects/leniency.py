"""Lets a program that was written for another service keep its voice names and settings, and logs what that costs."""

import logging
from collections.abc import Iterable

from voxwire.backends.base import Voice
from voxwire.base.errors import quoted
from voxwire.session.service import Service

_log = logging.getLogger(__name__)

_MAX_NAMES = 1000  # of each kind. Past this, no more are logged.


class Leniency:
    """Finds a voice by the rule of `voices.unknown`, and logs each unknown voice and ignored setting once."""

    def __init__(self, refuses_unknown_voices: bool) -> None:
        self._refuses_unknown_voices = refuses_unknown_voices
        self._voices, self._settings = set[str](), set[str]()

    async def find_voice(self, service: Service, key: str, name: str, language: str | None) -> Voice | None:
        """Return None if the name is unknown, and the default voice is to speak in its place."""
        if self._refuses_unknown_voices:
            return await service.voices.get(key, name, language)
        if voice := await service.voices.find(key, name, language):
            return voice
        line = f"there is no voice {quoted(name)}, so the default speaks; voices.aliases can choose another"
        _log_once(self._voices, line)
        return None

    def ignore(self, dialect: str, settings: Iterable[str]) -> None:
        """Name settings that have no effect. Their values are never logged, since one may be a key."""
        for name in settings:
            _log_once(self._settings, f"the {dialect} setting {quoted(name)} has no effect here")


def _log_once(logged: set[str], line: str) -> None:
    if line not in logged and len(logged) < _MAX_NAMES:
        logged.add(line)
        _log.warning("%s%s", line, "; no more of these will be logged" * (len(logged) == _MAX_NAMES))
