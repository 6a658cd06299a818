"""What commands print beside their result: tables, and progress on standard error."""

import sys
from functools import cache
from typing import Any

from tqdm import tqdm

_LOG_INTERVAL_S = 10


def print_table(header: list[str], rows: list[list[str]]) -> None:
    """A table is a command's result, so any line of progress ends first."""
    show_progress("")
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    for name, *cells in (header, *rows):
        print("  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]).rstrip())


def progress_bar(**options: Any) -> Any:
    """A terminal's bar is redrawn at each update, and a log's only now and then."""
    return tqdm(mininterval=0 if sys.stderr.isatty() else _LOG_INTERVAL_S, miniters=1, smoothing=0, **options)


def show_progress(line: str) -> None:
    """Says what a long command is doing. An empty line ends that, and clears the terminal's line."""
    bar = _status_line()
    if line:
        bar.set_description_str(line, refresh=not bar.n)
        bar.update()
    else:
        bar.close()
        _status_line.cache_clear()


@cache
def _status_line() -> Any:
    # The delay keeps tqdm from drawing an empty line first.
    return progress_bar(bar_format="{desc}" if sys.stderr.isatty() else "{desc}\n", leave=False, delay=1e-6)
