"""Labels recordings of people with the times of their words and visemes, for `measure.held_out`.

A CTC recogniser writes down what was said, and PocketSphinx aligns its phones. Neither shares anything with the sound
network. The labels are model-labelled.
"""

import re
from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np
from pocketsphinx import Decoder

from voxwire.audio.pcm import Samples, to_s16le
from voxwire.backends import espeak
from voxwire.marks.timing import TimedViseme
from voxwire.marks.visemes import SILENCE
from voxwire.recognition.ctc import CtcRecognizer
from voxwire.tools.evaluation.lip_sync import TrueMarks

RATE = 16000
_FRAME_S, _WINDOW_OFFSET_S = 0.01, 0.008  # PocketSphinx's window is centred this long after its frame.
_WIDE_BEAM = 1e-200  # With its usual beams, it loses its way in a third of the passages.
_USUAL_SPIKE_S, _MAX_DISAGREEMENT_S = 0.05, 0.15  # The recogniser hears a first letter that long into its word.
_FIRST_VOWEL_SHARE = 0.6  # of a diphthong

# Each of PocketSphinx's phones, with espeak's ways to write it, and its visemes. An h takes the next phone's viseme.
_PHONES = """
    P p PP | B b PP | M m PP | F f FF | V v FF | TH θ TH | DH ð TH | T t,ɾ,ʔ DD | D d DD | K k,x kk | G ɡ kk | NG ŋ kk |
    CH tʃ CH | JH dʒ CH | SH ʃ CH | ZH ʒ CH | S s SS | Z z SS | N n nn | L l,ɬ nn | R ɹ,r RR | ER ɚ,ɜ RR | HH h |
    AA ɑ,a aa | AE æ aa | EH ɛ,e E | AH ə,ʌ,ɐ E | IH ɪ,ᵻ I | IY i I | Y j I | AO ɔ,o O | UW u U | UH ʊ U | W w U |
    AY aɪ aa I | AW aʊ aa U | EY eɪ E I | OY ɔɪ O I | OW oʊ O U
"""
_ROWS = [row.split() for row in _PHONES.split("|")]
_VISEMES_OF_PHONE = {phone: visemes for phone, _, *visemes in _ROWS}
_PHONE_OF_IPA = {ipa: phone for phone, spellings, *_ in _ROWS for ipa in spellings.split(",")}
_IPA = re.compile("|".join(sorted(_PHONE_OF_IPA, key=len, reverse=True)))


def transcribe(recognizer: CtcRecognizer, samples: Samples) -> tuple[str, list[float]]:
    """Return what was said, in lower case and with no punctuation, and when each word's first letter was heard."""
    letters = {token: letter for letter, token in recognizer.letters.items()}
    letters |= {recognizer.space or 0: " ", recognizer.blank: ""}
    text, spikes_s = " ", list[float]()
    for token, frames in groupby(enumerate(recognizer.log_probabilities(samples).argmax(1).tolist()), itemgetter(1)):
        if (letter := letters.get(token, "'")).strip() and text[-1] == " ":
            spikes_s.append(next(frames)[0] * recognizer.frame_samples / recognizer.sample_rate)
        text += letter
    return " ".join(text.split()), spikes_s


def disputed_words(starts_s: Sequence[float], spikes_s: Sequence[float]) -> list[int]:
    """Return the words on whose start the two models disagree. PocketSphinx may start one in the pause before it."""
    return np.flatnonzero(np.abs(np.subtract(spikes_s, starts_s) - _USUAL_SPIKE_S) > _MAX_DISAGREEMENT_S).tolist()


def align(text: str, samples: Samples) -> TrueMarks:
    """Raise RuntimeError if PocketSphinx finds no way through the text."""
    beams = dict.fromkeys(("beam", "wbeam", "pbeam"), _WIDE_BEAM)
    decoder = Decoder(samprate=RATE, bestpath=False, lm=None, loglevel="FATAL", **beams)
    for word in text.split():
        if not decoder.lookup_word(word):
            said = "".join(espeak.phonemize("en-us", word).sentences[0])
            decoder.add_word(word, " ".join(_PHONE_OF_IPA[ipa] for ipa in _IPA.findall(said)))
    decoder.set_align_text(text)
    _decode(decoder, samples)  # The first pass finds the words, and the second their phones.
    decoder.set_alignment()
    _decode(decoder, samples)
    starts_s, phones = [], []
    for word in decoder.get_alignment():
        if word.name[0] not in "<[":
            starts_s.append(_time_s(word.start))
        phones += [(phone.name, _time_s(phone.start), _time_s(phone.start + phone.duration)) for phone in word]
    if len(starts_s) != len(text.split()):
        raise RuntimeError(f"only {len(starts_s)} of its {len(text.split())} words were found")
    return TrueMarks.of(starts_s, _visemes(phones))


def _decode(decoder: Any, samples: Samples) -> None:
    decoder.start_utt()
    decoder.process_raw(to_s16le(samples), full_utt=True)
    decoder.end_utt()


def _time_s(frame: int) -> float:
    return frame * _FRAME_S + _WINDOW_OFFSET_S


def _visemes(phones: list[tuple[str, float, float]]) -> list[TimedViseme]:
    timed = list[TimedViseme]()
    for phone, start_s, end_s in reversed(phones):
        first, *second = _VISEMES_OF_PHONE.get(phone, [SILENCE]) or [timed[-1].viseme]
        turn_s = float(np.interp(_FIRST_VOWEL_SHARE, (0, 1), (start_s, end_s))) if second else end_s
        timed += [*(TimedViseme(viseme, turn_s, end_s) for viseme in second), TimedViseme(first, start_s, turn_s)]
    return timed[::-1]
