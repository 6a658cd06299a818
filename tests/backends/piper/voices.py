"""Piper voices for tests, made from the three real ones."""

import json
from pathlib import Path

from voxwire.backends.piper.backend import PiperBackend
from voxwire.backends.piper.files import find_voice
from voxwire.config import Config


def variant(folder, name=None, change_model=None, stem="voice", **settings):
    """A copy of a voice, with other settings or a changed graph."""
    source, path = find_voice(name), folder / f"{stem}.onnx"
    if change_model:
        import onnx

        model = onnx.load(source)
        change_model(model.graph)
        onnx.save(model, path)
    else:
        path.symlink_to(source)
    Path(f"{path}.json").write_text(json.dumps(json.loads(Path(f"{source}.json").read_bytes()) | settings))
    return path


def machines_cache():
    return Path(Config().piper.cache_dir).expanduser()


def backend_of(*paths, cache_dir=None, threads=1):
    """The graphs of a variant are kept beside it, so that they do not fill the machine's cache."""
    if paths[0] == find_voice(None):
        cache_dir = cache_dir or machines_cache()
    return PiperBackend(paths, threads, cache_dir or paths[0].parent / "cache")
