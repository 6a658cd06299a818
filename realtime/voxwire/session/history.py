"""What a session remembers of the utterances that are done: most interruptions come after `done`."""

from collections import OrderedDict
from collections.abc import Iterator

from voxwire.session.utterance import ServedUtterance

# Past these, the oldest are forgotten.
_MAX_IDS = 10_000
_MAX_UTTERANCES = 256
_MAX_TEXT_CHARS = 500_000


class History:
    def __init__(self) -> None:
        self._ids: OrderedDict[str, None] = OrderedDict()
        self._utterances: OrderedDict[str, ServedUtterance] = OrderedDict()
        self._text_chars = 0

    def __contains__(self, id_: str) -> bool:
        return id_ in self._ids

    def __iter__(self) -> Iterator[ServedUtterance]:
        return iter(self._utterances.values())

    def get(self, id_: str) -> ServedUtterance | None:
        return self._utterances.get(id_)

    def add(self, id_: str, utterance: ServedUtterance | None) -> None:
        """A refused `speak` leaves only its id."""
        self._ids[id_] = None
        if len(self._ids) > _MAX_IDS:
            self._ids.popitem(last=False)
        if utterance is not None:
            self._utterances[id_] = utterance
            self._text_chars += len(utterance.text)
        while len(self._utterances) > (1 if self._text_chars > _MAX_TEXT_CHARS else _MAX_UTTERANCES):
            self._text_chars -= len(self._utterances.popitem(last=False)[1].text)
