"""Text to phoneme ids, by `piper-tts` (GPL-3). Its state is global: use it from one thread."""

import json
import re
import unicodedata
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any, cast

from piper import PhonemeType, PiperConfig, PiperVoice, espeakbridge

from voxwire.backends.piper.descriptors import spare_descriptors
from voxwire.backends.piper.timing import owners_of
from voxwire.base.errors import SetupError
from voxwire.text.segments import Segment
from voxwire.text.words import Word, words_of

# Numbers can swell a segment tenfold, and the encoder's one step grows faster than its input.
_MAX_PHONEMES = 320
_RAW_PHONEME_BRACKETS = re.compile(r"\[{2,}|\]{2,}")


@dataclass(frozen=True)
class PhonemeScript:
    """One sentence, ready for the model."""

    ids: list[int]
    phonemes: list[str]
    owners: list[Word | None]  # of each phoneme
    first_ids: list[int]  # where each phoneme's ids begin, and where the last one's end


class Phonemizer:
    def __init__(self, model_path: Path) -> None:
        settings_path = Path(f"{model_path}.json")
        try:
            self.config = PiperConfig.from_dict(json.loads(settings_path.read_text("utf-8-sig")))
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise SetupError(f"{settings_path} is not a Piper voice's settings: {error!r}") from error
        self._voice = PiperVoice(session=cast(Any, None), config=self.config)

    def scripts(self, segment: Segment) -> list[PhonemeScript]:
        words = words_of(segment)
        with spare_descriptors():
            sentences, each_alone = self._sentences(segment.spoken), [self._alone(word) for word in words]
        if words and not sentences and not self._has_dictionary():
            raise RuntimeError(f"espeak cannot read its dictionary for {self.config.espeak_voice}")
        spoken = [phoneme for sentence in sentences for phoneme in (*sentence, " ")]
        owners = owners_of(spoken, words, each_alone)
        scripts, start = list[PhonemeScript](), 0
        for phonemes in sentences:
            own = owners[start : start + len(phonemes)]
            # A word that was cut in two is marked in its first part.
            marked = {word for script in scripts for word in script.owners}
            scripts.append(self._script(phonemes, [None if word in marked else word for word in own]))
            start += len(phonemes) + 1
        return scripts

    @property
    def pads_each_phoneme(self) -> bool:
        """Only then do a script's `first_ids` hold."""
        return bool(self.config.phoneme_type != PhonemeType.PINYIN)

    def _script(self, phonemes: list[str], owners: list[Word | None]) -> PhonemeScript:
        id_map = self.config.phoneme_id_map
        pad = len(id_map["_"])
        counts = (len(id_map[phoneme]) + pad if phoneme in id_map else 0 for phoneme in phonemes)
        # A phoneme starts with the pad before it: measured against the audio, that is where its sound begins.
        first_ids = list(accumulate(counts, initial=len(id_map["^"])))
        return PhonemeScript(list(self._voice.phonemes_to_ids(phonemes)), phonemes, owners, first_ids)

    def _sentences(self, text: str) -> list[list[str]]:
        pieces = []
        for phonemes in self._voice.phonemize(_RAW_PHONEME_BRACKETS.sub(" ", text)):
            while len(phonemes) > _MAX_PHONEMES:
                cut = next((i for i in range(_MAX_PHONEMES, 0, -1) if phonemes[i] == " "), _MAX_PHONEMES)
                pieces.append(phonemes[:cut])
                phonemes = phonemes[cut:]
            pieces.append(phonemes)
        return [piece for piece in pieces if any(phoneme.isalnum() for phoneme in piece)]

    def _has_dictionary(self) -> bool:
        """Some texts do have no phonemes. Without its dictionary, espeak has none for any."""
        is_espeak = self.config.phoneme_type == PhonemeType.ESPEAK
        return not is_espeak or any(clause[0] for clause in espeakbridge.get_phonemes("a 1"))

    def _alone(self, word: Word) -> list[str]:
        text = _RAW_PHONEME_BRACKETS.sub(" ", word.said)
        if self.config.phoneme_type != PhonemeType.ESPEAK:
            return [phoneme for sentence in self._voice.phonemize(text) for phoneme in sentence]
        # Straight to espeak, which `_sentences` has just set to this voice: setting it costs more than a word does.
        return list(unicodedata.normalize("NFD", "".join(clause[0] for clause in espeakbridge.get_phonemes(text))))
