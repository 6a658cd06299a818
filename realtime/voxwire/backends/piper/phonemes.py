"""Text to phoneme ids, by `piper-tts` (GPL-3). Its state is global: use it from one thread."""

import json
import re
from pathlib import Path
from typing import Any, cast

from piper import PiperConfig, PiperVoice

from voxwire.errors import SetupError

# Numbers can swell a segment tenfold, and the encoder's one step grows faster than its input.
_MAX_PHONEMES = 320
_RAW_PHONEME_BRACKETS = re.compile(r"\[{2,}|\]{2,}")


class Phonemizer:
    def __init__(self, model_path: Path) -> None:
        settings_path = Path(f"{model_path}.json")
        try:
            self.config = PiperConfig.from_dict(json.loads(settings_path.read_text("utf-8-sig")))
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise SetupError(f"{settings_path} is not a Piper voice's settings: {error!r}") from error
        self._voice = PiperVoice(session=cast(Any, None), config=self.config)

    def sentences(self, text: str) -> list[list[str]]:
        pieces = []
        for phonemes in self._voice.phonemize(_RAW_PHONEME_BRACKETS.sub(" ", text)):
            while len(phonemes) > _MAX_PHONEMES:
                cut = next((i for i in range(_MAX_PHONEMES, 0, -1) if phonemes[i] == " "), _MAX_PHONEMES)
                pieces.append(phonemes[:cut])
                phonemes = phonemes[cut:]
            pieces.append(phonemes)
        return [piece for piece in pieces if any(phoneme.isalnum() for phoneme in piece)]

    def ids(self, phonemes: list[str]) -> list[int]:
        return list(self._voice.phonemes_to_ids(phonemes))
