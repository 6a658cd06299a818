"""Finds a voice's model, with its `.json` beside it."""

import re
from pathlib import Path

from voxwire.backends.hub import download
from voxwire.errors import SetupError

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
    name = _NAME.fullmatch(checkpoint)
    if name is None:
        raise SetupError(f"{checkpoint!r} is neither a path that exists nor a Piper voice such as {DEFAULT_VOICE}")
    filename = "{language}/{locale}/{speaker}/{quality}/".format(**name.groupdict()) + f"{checkpoint}.onnx"
    settings, model = download(_REPOSITORY, f"{filename}.json"), download(_REPOSITORY, filename)
    if settings.parent != model.parent:  # An interrupted download, and a newer revision since.
        download(_REPOSITORY, f"{filename}.json", revision=model.parents[4].name)
    return model
