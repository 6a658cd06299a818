"""A program that was written against a release keeps working.

`surface.txt` holds what `surface.py` gave when it was run on the released code. A release adds lines, and removes none.
"""

from pathlib import Path

import pytest

from tests.released import surface

RELEASED = Path(__file__).with_name("surface.txt").read_text().splitlines()


def released(*kinds):
    lines = {line for line in RELEASED if line.startswith(kinds)}
    assert lines
    return lines


@pytest.mark.parametrize(
    ("kind", "describe"),
    [
        ("python", surface.python_names),
        ("flag", surface.flags),
        ("config", surface.config_keys),
        ("route", surface.routes),
    ],
)
async def test_what_was_released_is_still_there(kind, describe):
    assert released(kind) - set(describe()) == set()


async def test_answers_keep_their_released_fields(url, http):
    assert released("message", "health", "metric") - set(await surface.messages(url, http)) == set()
