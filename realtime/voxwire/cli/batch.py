"""Speak each row of a file into a folder. Run it again to resume."""

import asyncio
import sys
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path

from voxwire.audio.encode import Format
from voxwire.base.errors import SetupError, quoted
from voxwire.base.terminal import progress_bar
from voxwire.base.text_files import read_text
from voxwire.base.validation import suggestion
from voxwire.cli.speech_flags import add_speech_flags, patient_config, speech_options
from voxwire.config import Config
from voxwire.library.batch.journal import Journal, Sources, find_sources
from voxwire.library.batch.records import InputRecord, read_records
from voxwire.library.batch.rows import COLUMNS, Row, make_rows
from voxwire.library.request import SpeechCallOptions, parse_request
from voxwire.marks.captions import CaptionWord


def add_arguments(parser: ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("file", type=Path, nargs="?", metavar="FILE", help="text lines, JSON Lines or CSV; - for stdin")
    source.add_argument("--input", "-i", type=Path, metavar="FILE", help="the same")
    parser.add_argument("-o", "--output-dir", "-od", type=Path, required=True, metavar="DIR")
    parser.add_argument("--encoding", metavar="NAME", help="of a file that is not UTF-8 or UTF-16, such as cp1252")
    add_speech_flags(parser)


def run(arguments: Namespace) -> int:
    file, folder = arguments.file or arguments.input, arguments.output_dir
    format_: Format = arguments.format or "wav"
    config, defaults = patient_config(arguments), speech_options(arguments)
    shared = parse_request(defaults)
    text = read_text(file, arguments.encoding, ", or name its encoding, as in --encoding cp1252")
    if not (records := read_records(text, file.suffix.lower(), str(file))):
        raise SetupError(f"{file} has no rows")
    _warn_of_unknown_columns(records, file)
    rows, problems = make_rows(records, defaults, file.absolute().parent, f".{format_}")
    for line, problem in problems:
        print(f"{file}:{line}: {problem}", file=sys.stderr)
    is_in_the_way = file.suffix == f".{arguments.captions}" and file.resolve().parent == folder.resolve()
    if is_in_the_way and any(Path(row.file_name).stem == file.stem for row in rows):
        raise SetupError(f"a row's captions would replace {file}: choose another folder")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        journal = Journal(folder, arguments.captions)
        foreign = [row for row in rows if journal.lacks_captions(row) and journal.is_finished(row, Sources())]
        for row in foreign:
            cause = f"{row.file_name} was not made by this command, so its words have no times"
            print(f"{file}:{row.line}: {cause}; remove it to get captions", file=sys.stderr)
        # Only the loaded model can say whether it is the one that made a file.
        unsure = [row for row in rows if journal.knows_sources(row) or not journal.is_finished(row, Sources())]
        tried, made, pace = 0, 0, ""
        if unsure:
            tried, made, pace = asyncio.run(_speak(config, shared, unsure, file, folder, format_, journal))
        for row in rows:
            if journal.has_audio(row, Sources()):
                journal.write_captions(row)
    except OSError as error:
        raise SetupError(f"cannot write {error.filename or folder}: {error.strerror}") from error
    failed = len(problems) + len(foreign) + tried - made
    print(
        f"{folder}: {made} made{pace}, {len(rows) - len(foreign) - tried} there already, {failed} failed",
        file=sys.stderr,
    )
    return int(failed > 0)


def _warn_of_unknown_columns(records: Sequence[InputRecord], file: Path) -> None:
    for name in sorted({name for record in records for name in record.fields}.difference(COLUMNS)):
        print(f"{file}: the column {quoted(name)} is not used{suggestion(name, COLUMNS)}", file=sys.stderr)


async def _speak(
    config: Config,
    shared: SpeechCallOptions,
    rows: list[Row],
    file: Path,
    folder: Path,
    format_: Format,
    journal: Journal,
) -> tuple[int, int, str]:
    """Speak the rows that are not finished. Return how many those are, how many files it made, and how fast."""
    from voxwire.library.batch.run import RowOutcome, speak_rows
    from voxwire.library.speaker import speaking

    made_s: list[float] = []

    def report(outcome: RowOutcome) -> None:
        cut = "warning: the model ran on in a sentence, which was cut" if outcome.was_cut else None
        if remark := outcome.problem or cut:
            progress.write(f"{file}:{outcome.row.line}: {remark}", file=sys.stderr)
        made_s.extend([] if outcome.problem else [outcome.audio_s])
        progress.update()

    def record(row: Row, words: Sequence[CaptionWord]) -> None:
        journal.record(row, sources[row.file_name], words)
        journal.write_captions(row)

    async with speaking(config, has_listeners=False) as speaker:
        sources = await find_sources(speaker, config, rows)
        to_do = [row for row in rows if not journal.is_finished(row, sources[row.file_name])]
        if not to_do:
            return 0, 0, ""
        await speaker.voice(shared)  # A wrong flag is one error, not one for each row.
        uncaptioned = sum(journal.has_audio(row, sources[row.file_name]) for row in to_do)
        stale = sum(journal.has_audio(row, Sources()) for row in to_do) - uncaptioned
        for count, cause in (
            (stale, "the model, its settings or a recording has changed"),
            (uncaptioned, "their words were not timed for captions"),
        ):
            if count:
                print(f"{folder}: {count} to be made again, since {cause}", file=sys.stderr)
        started_s = time.monotonic()
        with progress_bar(total=len(to_do), unit="row") as progress:
            await speak_rows(speaker, to_do, folder, format_, record, report)
        return len(to_do), len(made_s), f" ({sum(made_s):.1f} s of audio in {time.monotonic() - started_s:.1f} s)"
