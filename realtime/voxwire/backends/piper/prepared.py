"""Finds a voice's cut graphs and the result of their check, so that only its first start is slow."""

import contextlib
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from pydantic import BaseModel

from voxwire.backends.graph_cache import GraphCache
from voxwire.backends.piper.render import DecoderLayout
from voxwire.base.errors import SetupError

_WRITING_MODULES = "encoder", "graph", "networks", "parts", "preparation", "render", "splines", "streaming"


class Prepared(BaseModel, frozen=True):
    """What was found when a voice's graph was cut and checked."""

    layout: DecoderLayout | None  # None if the voice must render whole sentences
    peak: float  # of the checked sentence
    warning: str | None  # what runs in place of the fastest form, and why


@contextlib.contextmanager
def cached_graphs(
    cache_dir: Path, sources: Sequence[str], prepare: Callable[[Path], Prepared]
) -> Iterator[tuple[Path, Prepared]]:
    """Yield a folder of graphs, which lasts for the block, and its record. It is a temporary one if it must be."""
    if entry := GraphCache(cache_dir, "piper", _WRITING_MODULES, Prepared).entry(sources, prepare):
        yield entry
        return
    with contextlib.ExitStack() as stack:
        try:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="voxwire-")))
            prepared = prepare(folder)
        except OSError as error:
            raise SetupError(
                f"cannot write Piper's graphs to piper.cache_dir or a temporary folder: {error}"
            ) from error
        yield folder, prepared
