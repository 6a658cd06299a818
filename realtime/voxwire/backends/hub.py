"""Downloads from the Hugging Face hub, with progress."""

import logging
from pathlib import Path

from voxwire.errors import SetupError

_log = logging.getLogger(__name__)


def download(repository: str, filename: str, revision: str | None = None) -> Path:
    """A file that is in the cache is used as it is, so that a server starts without the network."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(repository, filename, revision=revision)
        if isinstance(cached, str):
            return Path(cached)
        _log.info("downloading %s from %s", filename, repository)
        return Path(hf_hub_download(repository, filename, revision=revision))
    except Exception as error:
        raise SetupError(
            f"cannot download {filename} from {repository}: {str(error).strip().splitlines()[0]} "
            "Check the name and the network, or pass a folder as --checkpoint."
        ) from error
