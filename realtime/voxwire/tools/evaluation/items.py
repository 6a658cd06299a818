"""The fixed set of texts."""

import json
from dataclasses import dataclass
from importlib.resources import files


@dataclass(frozen=True)
class Item:
    number: int  # its seed too
    group: str
    text: str
    say: str | None = None  # written by itself, so that the normaliser is not its own judge
    language: str = "en"
    description: str | None = None


_LINES = files("voxwire.tools.evaluation").joinpath("items.jsonl").read_text("utf-8").splitlines()
ITEMS = tuple(Item(number, **json.loads(line)) for number, line in enumerate(_LINES, 1))
GROUPS = tuple(dict.fromkeys(item.group for item in ITEMS))
