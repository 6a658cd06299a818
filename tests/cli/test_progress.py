import sys

import pytest

from voxwire.base.terminal import show_progress


@pytest.fixture(autouse=True)
def no_earlier_line():
    """A command that failed in another test has left its line open."""
    show_progress("")


def test_a_log_gets_a_whole_line_now_and_then(monkeypatch, capsys):
    monkeypatch.setattr("tqdm.std.time", lambda: now_s)
    for now_s in range(25):
        show_progress(f"at {now_s} s")
    show_progress("")
    lines = [line.strip() for line in capsys.readouterr().err.split("\n")]
    assert lines == ["at 0 s", "at 10 s", "at 20 s", ""]


def test_a_terminal_gets_one_line_that_is_rewritten_and_cleared(monkeypatch, capsys):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    for line in ("one", "two", ""):
        show_progress(line)
    drawn = [part.strip() for part in capsys.readouterr().err.split("\r")]
    assert (list(dict.fromkeys(drawn)), drawn[-2:]) == (["", "one", "two"], ["", ""])
