"""What each file in the output folder was made from, so that a changed row is made again and no other is."""

import json
from pathlib import Path

from voxwire.base.errors import SetupError
from voxwire.library.batch.rows import Row
from voxwire.library.batch.sources import Sources

_NAME = ".voxwire-batch.jsonl"
_FORMAT_VERSION = 2  # Version 1 has no sources, so its files are kept whatever made them.


class Journal:
    def __init__(self, folder: Path) -> None:
        self._folder, self._file = folder, folder / _NAME
        self._entries: dict[str, tuple[str, Sources]] = {}
        for line in self._file.read_bytes().splitlines() if self._file.exists() else ():
            try:
                entry = json.loads(line)
                if entry["version"] > _FORMAT_VERSION:
                    raise SetupError(f"{self._file} is from a newer voxwire: use that, or another folder")
                self._entries[entry["file"]] = entry["digest"], Sources(entry.get("model"), entry.get("speaker"))
            except (ValueError, LookupError, TypeError):
                continue  # cut short by a crash, before its file appeared

    def is_finished(self, row: Row, sources: Sources) -> bool:
        """A file that it has no record of is not ours to replace."""
        digest, recorded = self._entries.get(row.file_name, (row.digest, Sources()))
        return (self._folder / row.file_name).exists() and digest == row.digest and not recorded.differ_from(sources)

    def knows_sources(self, row: Row) -> bool:
        return row.file_name in self._entries and any(self._entries[row.file_name][1])

    def record(self, row: Row, sources: Sources) -> None:
        """Just before the new file takes its name. In this order, a crash leaves no old file under a new record."""
        (self._folder / row.file_name).unlink(missing_ok=True)
        entry = {"version": _FORMAT_VERSION, "file": row.file_name, "digest": row.digest, **sources._asdict()}
        with self._file.open("a", encoding="ascii") as file:
            file.write("\n" + json.dumps(entry))
