"""Plain tables, and a line of progress, for a terminal."""

import sys


def print_table(header: list[str], rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    for name, *cells in (header, *rows):
        print("  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]).rstrip())


def show_progress(line: str) -> None:
    print(f"\r{line:<50}", end="" if line else "\r", file=sys.stderr, flush=True)
