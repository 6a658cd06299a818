"""Makes the labelled recordings on which `measure.marks` scores the sources. The sound network has heard none of them.

    python -m voxwire.tools.measure.held_out kokoro FOLDER [--voices-dir DIR]
    python -m voxwire.tools.measure.held_out people FOLDER LIBRISPEECH_DIR

Kokoro gets a folder for each language, and its own marks are the labels. The people get the folders `tuning` and
`unseen`, and `people.py` labels them. All the labels are model-labelled. Run it again to go on from where it stopped.
"""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path

from voxwire.audio.pcm import Samples, to_s16le
from voxwire.audio.wav import wav_bytes
from voxwire.backends.catalog import load_backend
from voxwire.base.errors import SetupError
from voxwire.base.extras import require_extra
from voxwire.config import Config
from voxwire.marks.timing import TimedViseme
from voxwire.tools.evaluation.lip_sync import TrueMarks
from voxwire.tools.measure.marks import RATE, self_labelled
from voxwire.tools.measure.sounds import read_recording
from voxwire.tools.training.speech import HELD_OUT

_TRANSCRIBER = "facebook/wav2vec2-base-960h"
_READERS = 50  # in each set. By name, the first are for tuning, and the last are unseen.
_LEAD_IN_S = 0.05  # The engine leaves about this much before a model's first word.
# By the first letter of a voice's name.
_LANGUAGES = {"a": "english", "b": "english", "e": "spanish", "h": "hindi", "z": "chinese"}
_SENTENCES = {
    "english": """The knight polished his armour before the tournament began.
        Bring me a warm blanket, and put the kettle on.
        Most plumbers won't promise a visit before Wednesday.
        Her grandmother's recipe needs mushrooms, barley and thyme.
        We climbed slowly, because the steps were slippery.
        Somebody must have misplaced the blueprints.""",
    "spanish": """Mi hermana prepara una sopa de pollo para la cena.
        El próximo tren sale a las nueve, pero llega muy tarde.
        Los bomberos apagaron el incendio en pocos minutos.
        Mañana compraremos pan, tomates y mantequilla.
        La película empieza cuando termine el partido.
        Nunca había visto un paisaje tan hermoso.""",
    "hindi": """मेरी बहन शाम को बगीचे में पौधे लगाती है।
        अगली ट्रेन दस मिनट बाद प्लेटफ़ॉर्म पर आएगी।
        हमें कल दफ़्तर जल्दी पहुँचना पड़ेगा।
        पिताजी ने बताया कि परीक्षा सोमवार को होगी।
        इस दुकान पर मिठाई बहुत महँगी मिलती है।
        कृपया अपना नाम और पता बताइए।""",
    "chinese": """我妹妹每天早上都去公园散步。
        下一班火车马上就要到了，请排队。
        这本书比那本便宜，但是没有图片。
        明天的比赛改在体育馆里面举行。
        他买了一瓶啤酒和半斤牛肉。
        请把你的名字写在表格上面。""",
}


def record_kokoro(folder: Path, voices_dir: str | None) -> None:
    settings = {"model": "kokoro", "kokoro": {"voices_dir": voices_dir}, "engine": {"threads": 1}}
    kokoro = load_backend(Config.model_validate(settings))
    for voice in HELD_OUT:
        language = _LANGUAGES[voice[0]]
        for index, text in enumerate(map(str.strip, _SENTENCES[language].splitlines())):
            if not (path := folder / language / f"{voice}-{index}.json").exists():
                _, samples, truth = self_labelled(kokoro, text, voice)
                _save(path, text, samples, RATE, truth)


def label_people(folder: Path, librispeech: Path) -> None:
    """Label the first passage of some readers, from the .flac files of LibriSpeech's train-clean-100."""
    require_extra("labels", "pocketsphinx", "transformers")
    from voxwire.recognition.ctc import CtcRecognizer
    from voxwire.tools.measure import people

    firsts = dict[str, Path]()
    for passage in sorted(librispeech.rglob("*.flac"), key=lambda passage: passage.name):
        firsts.setdefault(passage.name.partition("-")[0], passage)
    if not firsts:
        raise SetupError(f"there is no .flac file under {librispeech}")
    recognizer = CtcRecognizer(_TRANSCRIBER)
    passages = list(firsts.values())
    sets = dict.fromkeys(passages[:_READERS], "tuning") | dict.fromkeys(passages[_READERS:][-_READERS:], "unseen")
    for passage, name in sets.items():
        if (path := folder / name / f"{passage.stem}.json").exists():
            continue
        samples = read_recording(passage, people.RATE)
        text, spikes_s = people.transcribe(recognizer, samples)
        try:
            truth = people.align(text, samples)
        except RuntimeError as error:
            print(f"{passage.name} is left out: {error}", flush=True)
            continue
        cut_s = max(0.0, round(truth.word_starts_s[0] - _LEAD_IN_S, 2))
        disputed = people.disputed_words(truth.word_starts_s, spikes_s)
        _save(path, text, samples[round(cut_s * people.RATE) :], people.RATE, _earlier(truth, cut_s), disputed)


def _earlier(truth: TrueMarks, by_s: float) -> TrueMarks:
    kept = [timed for timed in truth.visemes if timed.end_s > by_s]
    visemes = [TimedViseme(viseme, max(0.0, start_s - by_s), end_s - by_s) for viseme, start_s, end_s in kept]
    return TrueMarks.of([start_s - by_s for start_s in truth.word_starts_s], visemes)


def _save(
    path: Path, text: str, samples: Samples, sample_rate: int, truth: TrueMarks, disputed: Sequence[int] = ()
) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.with_suffix(".wav").write_bytes(wav_bytes(to_s16le(samples), sample_rate))
    labels = {"text": text, "word_starts": truth.word_starts_s, "visemes": truth.visemes, "disputed": disputed}
    path.write_text(json.dumps(labels))


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m voxwire.tools.measure.held_out", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    kinds = parser.add_subparsers(dest="kind", required=True)
    kokoro, people = kinds.add_parser("kokoro"), kinds.add_parser("people")
    for kind in (kokoro, people):
        kind.add_argument("folder", type=Path, metavar="FOLDER")
    kokoro.add_argument("--voices-dir", metavar="DIR", help="Kokoro's voices, if not from the hub")
    people.add_argument("librispeech", type=Path, metavar="LIBRISPEECH_DIR", help="where train-clean-100 is unpacked")
    arguments = parser.parse_args()
    try:
        if arguments.kind == "kokoro":
            record_kokoro(arguments.folder, arguments.voices_dir)
        else:
            label_people(arguments.folder, arguments.librispeech)
    except SetupError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
