"""Finds a voice's model, with its `.json` beside it."""

import re
from pathlib import Path

from voxwire.backends.hub import download, snapshot_of
from voxwire.base.errors import SetupError

DEFAULT_VOICE = "en_US-ljspeech-medium"
_REPOSITORY = "rhasspy/piper-voices"
_NAME = re.compile(
    r"(?P<locale>(?P<language>[a-z]{2,3})_[A-Z]{2})-(?P<speaker>[\w-]+)-(?P<quality>x_low|low|medium|high)"
)


def find_voice(checkpoint: str | None) -> Path:
    """`checkpoint` is an `.onnx` file, a folder with one, or the name of a voice on the hub."""
    checkpoint = checkpoint or DEFAULT_VOICE
    path = Path(checkpoint).expanduser()
    if path.exists():
        models = sorted(path.glob("*.onnx")) if path.is_dir() else [path]
        if len(models) != 1:
            raise SetupError(f"{path} holds {len(models)} .onnx files: name one as --checkpoint")
        if not Path(f"{models[0]}.json").is_file():
            raise SetupError(f"{models[0]}.json is missing: a Piper voice needs it beside the model")
        return models[0]
    voice, _, revision = checkpoint.partition("@")
    name = _NAME.fullmatch(voice)
    if name is None:
        raise SetupError(f"{checkpoint!r} is neither a path that exists nor a Piper voice such as {DEFAULT_VOICE}")
    filename = "{language}/{locale}/{speaker}/{quality}/".format(**name.groupdict()) + f"{voice}.onnx"
    model = download(_REPOSITORY, filename, revision or None)
    download(_REPOSITORY, f"{filename}.json", snapshot_of(model))
    return model
