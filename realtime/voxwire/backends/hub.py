"""Downloads from the Hugging Face hub, at pinned revisions, and checksums."""

import errno
import hashlib
import logging
import os
import re
from pathlib import Path

from voxwire.backends.base import Origin
from voxwire.base.errors import SetupError, attempting, first_line
from voxwire.base.revisions import revision_of

_log = logging.getLogger(__name__)

# The SHA-256 of the default models' weights, by revision. These hold whatever the cache or a mirror says.
_KNOWN_SHA256 = {
    "32279effe8c19989596f05d353d1447f51d9e915": {
        "model.safetensors": "f7f964cfa9da23653baec6e6f7750719977ad944ed9f95fe52fe3a620506891d",
        "audiovae.pth": "94b5d51e107e0507d4acc976cfdadb64edd6fd06d1f751dadbf2fd1594274bf1",
    },
    "787e2bde51f316fdd6727dbe37b765f37c766413": {
        "en_US-ljspeech-medium.onnx": "6f52a751e2349abe7a76735eb09dc1875298c77ea2342ffd2fef79ff81b87f22",
    },
    "1939ad2a8e416c0acfeecc08a694d14ef25f2231": {
        "model.onnx": "8fbea51ea711f2af382e88c833d9e288c6dc82ce5e98421ea61c058ce21a34cb",
    },
}
# A cache without symlinks forgets each file's ETag, so we keep it in this folder, beside `snapshots`.
_ETAGS_FOLDER = "voxwire-etags-1"
_MAX_GIT_FILE_BYTES = 10 << 20  # The hub keeps larger files outside Git.
_CACHE_ERRNOS = errno.EACCES, errno.EROFS, errno.ENOTDIR, errno.ENOSPC, errno.EDQUOT


def download(repository: str, filename: str, revision: str | None = None) -> Path:
    """A file that is in the cache is used as it is, so that a server starts without the network."""
    from huggingface_hub import constants

    revision = revision or revision_of(repository)[1]
    # The cache's layout is documented. To look there first spares a start the import of the hub's client.
    snapshots = Path(constants.HF_HUB_CACHE, f"models--{repository.replace('/', '--')}", "snapshots")
    if revision and os.path.isfile(pinned := snapshots / revision / filename):  # noqa: PTH113 (it never raises)
        return pinned
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(repository, filename, revision=revision)
        if isinstance(cached, str):
            return Path(cached)
        _log.info("downloading %s from %s", filename, repository)
        file = Path(hf_hub_download(repository, filename, revision=revision))
    except Exception as error:
        raise _unavailable(f"{filename} from {repository}", error) from error
    _keep_etags(repository, [file])
    return file


def download_folder(name: str) -> Path:
    """A whole repository. The cache serves when the hub cannot be reached."""
    from huggingface_hub import snapshot_download

    repository, revision = revision_of(name)
    try:
        folder = Path(snapshot_download(repository, revision=revision))
    except Exception as error:
        raise _unavailable(repository, error) from error
    _keep_etags(repository, [file for file in folder.rglob("*") if file.is_file()])
    return folder


def _unavailable(what: str, error: Exception) -> SetupError:
    advice = "Check the name and the network"
    if isinstance(error, OSError) and error.errno in _CACHE_ERRNOS:
        advice = "The cache cannot be written: set HF_HOME to a folder of yours that has room"
    cause = first_line(error).removesuffix(".")
    return SetupError(f"cannot download {what}: {cause}. {advice}, or pass a folder as --checkpoint.")


def _keep_etags(repository: str, files: list[Path]) -> None:
    """Ask the hub for the ETag of each cached file that is not a link, so that later starts can notice damage."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    try:
        for file in files:
            if (snapshot := _snapshot_folder(file)) and not _etag_of(file):
                url = hf_hub_url(repository, file.relative_to(snapshot).as_posix(), revision=snapshot.name)
                etag, record = get_hf_file_metadata(url).etag, _etag_record(file, snapshot)
                record.parent.mkdir(parents=True, exist_ok=True)
                record.write_text(etag or "")
    except Exception as error:
        _log.warning("the files of %s cannot be checked for damage: %s", repository, first_line(error))


def snapshot_of(file: Path) -> str | None:
    """The revision that a file in the hub's cache belongs to."""
    snapshot = _snapshot_folder(file)
    return snapshot.name if snapshot else None


def verified_origin(files: list[Path]) -> Origin:
    """Checksum a model's files, and refuse any that differs from what the hub published."""
    revision, checksums = snapshot_of(files[0]), {}
    for file in files:
        with attempting(f"read {file}"):
            with file.open("rb") as content:
                checksums[file.name] = found = hashlib.file_digest(content, "sha256").hexdigest()
            expected = _KNOWN_SHA256.get(revision or "", {}).get(file.name) or _etag_of(file)
        if re.fullmatch("[0-9a-f]{64}", expected) and expected != found and expected != _git_sha256(file):
            raise SetupError(
                f"{file} is damaged: its SHA-256 is {found}, not {expected}. "
                f"Delete {file.resolve()}, and it is downloaded again."
            )
    return Origin(revision, checksums)


def _etag_of(file: Path) -> str:
    """The hub's name for a cached file's content, which for a large file is its SHA-256. It is empty if unknown.

    A snapshot links to `blobs/<ETag>`. After a Xet download that blob is itself a link, to a file named by another
    kind of hash, so only the link that leaves the snapshot counts.
    """
    file = file.parent.resolve() / file.name
    snapshot = _snapshot_folder(file)
    if file.is_symlink():
        target = file.parent / file.readlink()
        return target.name if snapshot else _etag_of(target)
    if snapshot and (record := _etag_record(file, snapshot)).is_file():
        return record.read_text()
    return ""


def _snapshot_folder(file: Path) -> Path | None:
    return next((folder for folder in file.parents if folder.parent.name == "snapshots"), None)


def _etag_record(file: Path, snapshot: Path) -> Path:
    return snapshot.parents[1] / _ETAGS_FOLDER / file.relative_to(snapshot.parent)


def _git_sha256(file: Path) -> str | None:
    """The ETag of a small file in a repository whose Git objects are named by SHA-256."""
    if (size := file.stat().st_size) > _MAX_GIT_FILE_BYTES:
        return None
    return hashlib.sha256(b"blob %d\0%b" % (size, file.read_bytes())).hexdigest()
