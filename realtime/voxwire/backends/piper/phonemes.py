"""Text to phoneme ids, by the phonemiser of `piper-tts` (GPL-3) that a voice was trained with."""

import importlib.util
import json
import logging
from dataclasses import dataclass
from itertools import accumulate, chain, islice
from pathlib import Path
from typing import Any, NamedTuple, cast

from piper import PhonemeType, PiperConfig, PiperVoice
from piper.tashkeel import TashkeelDiacritizer

from voxwire.backends import espeak
from voxwire.backends.ipa import with_ipa
from voxwire.backends.phoneme_timing import owners_of
from voxwire.backends.piper.letters import babble, evenly_pointed, known_letters, with_numbers_in_words
from voxwire.base.errors import SetupError, first_line
from voxwire.base.extras import python_command
from voxwire.text.language_tags import LATIN, VoiceLanguage, primary, scripts_of
from voxwire.text.segments import Segment
from voxwire.text.words import Word, words_of

# Numbers can swell a segment tenfold, and the encoder's one step grows faster than its input.
_MAX_PHONEMES = 320
_ENGLISH_SAMPLE = "How loud is this voice, from 1 to 10, and are all of its parts the same as the whole?"
_NUMBERS_SAMPLE = "1 2 3 4 5, 16 27 38 49, 150 2000."  # espeak says these in the voice's own language


class _OwnPhonemiser(NamedTuple):
    """A phonemiser for one language, in place of espeak."""

    language: str
    sample: str
    extra: str = ""  # of piper-tts
    modules: tuple[str, ...] = ()  # that the extra installs


_OWN_PHONEMISERS = {
    "hebrew": _OwnPhonemiser("he", "כמה חזק הקול הזה, והאם כל החלקים שלו נשמעים בדיוק כמו המשפט השלם?"),
    "japanese": _OwnPhonemiser(
        "ja", "この声はどのくらい大きくて、どの部分も全体と同じように聞こえますか。", "ja", ("pyopenjtalk",)
    ),
    "thai": _OwnPhonemiser("th", "เสียงนี้ดังแค่ไหน และทุกส่วนฟังเหมือนกับประโยคทั้งหมดหรือไม่", "th", ("tltk", "pandas")),
    "pinyin": _OwnPhonemiser(
        "zh", "这个声音有多大，它的每个部分听起来都和整句话一样吗？", "zh", ("g2pw", "transformers", "sentence_stream")
    ),
}


@dataclass(frozen=True)
class PhonemeScript:
    """One sentence, ready for the model."""

    ids: list[int]
    phonemes: list[str]
    owners: list[Word | None]  # of each phoneme
    first_ids: list[int]  # where each phoneme's ids begin, and where the last one's end


class Phonemizer:
    """Reads text for one model, as the model's settings say."""

    def __init__(self, model_path: Path, download_dir: Path) -> None:
        self._settings_path = Path(f"{model_path}.json")
        try:
            settings = json.loads(self._settings_path.read_text("utf-8-sig"))
            self.config = config = PiperConfig.from_dict(settings)
            self._own = _OWN_PHONEMISERS.get(config.phoneme_type.value)
            self.language_code: str = self._own.language if self._own else config.espeak_voice
            self.language = self._language(settings.get("language", {}).get("code") or self.language_code)
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise SetupError(f"{self._settings_path} is not a Piper voice's settings: {error!r}") from error
        if self._own and (missing := [name for name in self._own.modules if not importlib.util.find_spec(name)]):
            command = python_command("pip", "install", f"piper-tts[{self._own.extra}]")
            raise SetupError(
                f"{model_path.stem} needs {missing[0]}, which is not installed. To install it, run: {command}"
            )
        if self._own:  # Its warnings would put callers' words in the log.
            logging.getLogger(f"piper.phonemize_{config.phoneme_type.value}").setLevel(logging.ERROR)
        self._voice = PiperVoice(session=cast(Any, None), config=config, download_dir=download_dir)
        is_arabic = config.phoneme_type == PhonemeType.ESPEAK and config.espeak_voice == "ar"
        self._add_vowels = TashkeelDiacritizer() if is_arabic else None

    @property
    def pads_each_phoneme(self) -> bool:
        """Only then do a script's `first_ids` hold."""
        return bool(self.config.phoneme_type != PhonemeType.PINYIN)

    @property
    def sample_text(self) -> str:
        """A few seconds of speech in the voice's own phonemes, to check it and to measure its loudness."""
        if self._own:
            return self._own.sample
        if self.config.phoneme_type == PhonemeType.TEXT:
            return babble(self._letters(), self.language)
        return _ENGLISH_SAMPLE if primary(self.language.tag) == "en" else _NUMBERS_SAMPLE

    def sample_ids(self) -> list[int]:
        """Return the ids of the sample text. This also loads or downloads all that the phonemiser needs."""
        try:
            scripts = self.scripts(Segment(self.sample_text))
        except Exception as error:
            raise SetupError(f"the phonemiser of {self._settings_path} failed: {first_line(error)}") from error
        if not scripts:
            raise SetupError(f"{self._settings_path} has ids for none of the phonemes of its own language")
        return max((script.ids for script in scripts), key=len)

    def scripts(self, segment: Segment) -> list[PhonemeScript]:
        words, id_map = words_of(segment), self.config.phoneme_id_map
        takes_ipa = self.config.phoneme_type == PhonemeType.ESPEAK
        text, alone = with_ipa(segment, words) if takes_ipa else (segment.spoken, [word.said for word in words])
        sentences, each_alone = self._phonemes(text, alone)
        # piper-tts would drop these too, but would log each one, and they are the caller's text.
        sentences = _bounded([[phoneme for phoneme in sentence if phoneme in id_map] for sentence in sentences])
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

    def _language(self, code: str) -> VoiceLanguage:
        if self.config.phoneme_type == PhonemeType.TEXT:  # Its map may have a few IPA or foreign letters too.
            language = VoiceLanguage.of(code)
            letters = self._letters()
            return language if language.reads_some_of(letters) else VoiceLanguage(language.tag, scripts_of(letters))
        # Whatever their language, espeak and OpenJTalk can say words in Latin letters.
        return VoiceLanguage.of(code, [LATIN] if not self._own or self._own.language == "ja" else [])

    def _letters(self) -> str:
        return "".join(symbol for symbol in self.config.phoneme_id_map if len(symbol) == 1 and symbol.isalpha())

    def _script(self, phonemes: list[str], owners: list[Word | None]) -> PhonemeScript:
        id_map = self.config.phoneme_id_map
        counts = (len(id_map[phoneme]) + len(id_map["_"]) for phoneme in phonemes)
        # A phoneme starts with the pad before it: measured against the audio, that is where its sound begins.
        first_ids = list(accumulate(counts, initial=len(id_map["^"])))
        return PhonemeScript(list(self._voice.phonemes_to_ids(phonemes)), phonemes, owners, first_ids)

    def _phonemes(self, text: str, words: list[str]) -> tuple[list[list[str]], list[list[str]]]:
        """Return the phonemes of each sentence, and those of each word read alone."""
        config, voice = self.config, self._voice
        if config.phoneme_type in (PhonemeType.TEXT, PhonemeType.HEBREW):
            text, *words = (with_numbers_in_words(it, self.language) for it in (text, *words))
        if config.phoneme_type == PhonemeType.TEXT:
            whole, *each_word = (known_letters(it, config.phoneme_id_map.keys()) for it in (text, *words))
            return [whole], each_word
        if config.phoneme_type == PhonemeType.HEBREW:
            sentences = voice.phonemize(evenly_pointed(text))
            # Its network is too slow to run for each word, but it keeps the spaces between them.
            groups = iter("".join(chain.from_iterable(sentences)).split(" "))
            return sentences, [list(" ".join(islice(groups, len(word.split())))) for word in words]
        if config.phoneme_type == PhonemeType.PINYIN:
            return voice.phonemize(text), [[] for _ in words]  # Its words cannot be timed.
        if self._own:
            return voice.phonemize(text), [[*chain.from_iterable(voice.phonemize(word))] for word in words]
        if self._add_vowels:
            text = self._add_vowels(text, taskeen_threshold=voice.taskeen_threshold)
        return espeak.phonemize(config.espeak_voice, text, words, config.vowel_clusters)


def _bounded(sentences: list[list[str]]) -> list[list[str]]:
    """Cut long sentences between words, and drop those with nothing to say."""
    pieces = []
    for phonemes in sentences:
        while len(phonemes) > _MAX_PHONEMES:
            cut = next((i for i in range(_MAX_PHONEMES, 0, -1) if phonemes[i] == " "), _MAX_PHONEMES)
            pieces.append(phonemes[:cut])
            phonemes = phonemes[cut:]
        pieces.append(phonemes)
    return [piece for piece in pieces if any(phoneme.isalnum() for phoneme in piece)]
