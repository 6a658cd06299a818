"""Finds a voice's model, with its `.json` beside it."""

import re
from collections.abc import Sequence
from pathlib import Path

from voxwire.backends.hub import download, snapshot_of
from voxwire.base.errors import SetupError
from voxwire.text.language_tags import primary

DEFAULT_VOICE = "en_US-ljspeech-medium"
REPOSITORY = "rhasspy/piper-voices"
_NAME = re.compile(
    r"(?P<locale>(?P<language>[a-z]{2,3})_[A-Z]{2})-(?P<speaker>[\w-]+)-(?P<quality>x_low|low|medium|high)"
)
# One voice for each language of the repository, so that a refusal can name one without asking the hub.
_SUGGESTED = """
af_ZA-google-medium ar_JO-kareem-medium bg_BG-dimitar-medium bn_BD-google-medium ca_ES-upc_ona-medium
cs_CZ-jirka-medium cy_GB-gwryw_gogleddol-medium da_DK-talesyntese-medium de_DE-thorsten-medium el_GR-rapunzelina-medium
en_US-ljspeech-medium en_GB-cori-medium es_ES-davefx-medium es_MX-ald-medium et_EE-news-medium eu_ES-maider-medium
fa_IR-amir-medium fi_FI-harri-medium fr_FR-siwis-medium gu_IN-google-medium he_IL-saspeech-medium hi_IN-pratham-medium
hu_HU-anna-medium hy_AM-gor-medium id_ID-news_tts-medium is_IS-salka-medium it_IT-paola-medium
ja_JP-hi_fi_captain-medium ka_GE-natia-medium kk_KZ-issai-high kn_IN-google-medium ko_KR-kss-medium
ku_TR-berfin_renas-medium lb_LU-marylux-medium lt_LT-ingute-medium lv_LV-aivars-medium ml_IN-meera-medium
mr_IN-google-medium ne_NP-chitwan-medium nl_NL-pim-medium nl_BE-nathalie-medium no_NO-talesyntese-medium
pl_PL-gosia-medium pt_BR-faber-medium pt_PT-tugão-medium ro_RO-mihai-medium ru_RU-denis-medium si_LK-google-medium
sk_SK-lili-medium sl_SI-artur-medium sq_AL-edon-medium sr_RS-serbski_institut-medium sv_SE-nst-medium
sw_CD-lanfrica-medium ta_IN-google-medium te_IN-maya-medium th_TH-tsync2-medium tr_TR-dfki-medium
uk_UA-ukrainian_tts-medium ur_PK-fasih-medium uz_UZ-cv30fd02-medium vi_VN-vais1000-medium zh_CN-huayan-medium
""".split()


def how_to_add_voice(tag: str) -> str:
    prefixes = f"{tag.replace('-', '_')}-", f"{primary(tag)}_"
    if voice := next((name for prefix in prefixes for name in _SUGGESTED if name.startswith(prefix)), None):
        return f"add one with --voices {voice}"
    return "`voxwire voices catalog` lists the voices that --voices can add"


def find_voices(checkpoint: str | None, others: Sequence[str]) -> list[Path]:
    """Return the default voice's model, and then each of the others once."""
    by_name: dict[str, Path] = {}
    for path in map(find_voice, [checkpoint, *others]):
        first = by_name.setdefault(path.stem.casefold(), path)
        if not first.samefile(path) or (path.stem.casefold() == "default" and len(by_name) > 1):
            raise SetupError(f"{path} would be the voice {path.stem}, and that name is taken: rename the file")
    return list(by_name.values())


def find_voice(checkpoint: str | None) -> Path:
    """`checkpoint` is an `.onnx` file, a folder with one, or the name of a voice on the hub."""
    checkpoint = checkpoint or DEFAULT_VOICE
    path = Path(checkpoint).expanduser()
    if path.exists():
        models = sorted(path.glob("*.onnx")) if path.is_dir() else [path]
        if len(models) != 1:
            raise SetupError(f"{path} holds {len(models)} .onnx files: name one of them")
        if not Path(f"{models[0]}.json").is_file():
            raise SetupError(f"{models[0]}.json is missing: a Piper voice needs it beside the model")
        return models[0]
    voice, _, revision = checkpoint.partition("@")
    name = _NAME.fullmatch(voice)
    if name is None:
        raise SetupError(f"{checkpoint!r} is neither a path that exists nor a Piper voice such as {DEFAULT_VOICE}")
    filename = "{language}/{locale}/{speaker}/{quality}/".format(**name.groupdict()) + f"{voice}.onnx"
    model = download(REPOSITORY, filename, revision or None)
    download(REPOSITORY, f"{filename}.json", snapshot_of(model))
    return model
