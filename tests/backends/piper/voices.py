"""Piper voices for tests, made from the three real ones."""

import json
import os
import shutil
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


def backend_of(*paths, cache_dir=None, threads=1):
    """The graphs of a variant are kept beside it, so that they do not fill the machine's cache.

    One thread is the default because ONNX Runtime's threads spin while they wait for each other on a busy machine.
    """
    shared, own = Path(Config().piper.cache_dir).expanduser(), paths[0].parent / "cache"
    if find_voice(None) in paths[1:]:  # Its graphs need not be made again.
        for entry in (record.parent for record in shared.glob("piper-graphs-*/*/checksum")):
            shutil.copytree(entry, own / entry.relative_to(shared), copy_function=os.symlink)
    return PiperBackend(paths, threads, cache_dir or (shared if paths[0] == find_voice(None) else own))
