"""Check that a running server says exactly the words, cleanly, alone and under load; or check its marks."""

import asyncio
import os
from argparse import ArgumentParser, Namespace
from pathlib import Path
from statistics import median

from voxwire.base.errors import SetupError, attempting
from voxwire.base.extras import require_extra
from voxwire.base.terminal import print_table, show_progress
from voxwire.cli.flags import add_request_flags, add_url_flag, positive
from voxwire.client import SpeechError, connect
from voxwire.config import Config, MarksConfig
from voxwire.config.loading import load_config
from voxwire.tools.bench.listeners import http_client
from voxwire.tools.bench.peers import Peer, StockPiper
from voxwire.tools.bench.stock_kokoro import StockKokoro
from voxwire.tools.bench.target import health
from voxwire.tools.evaluation import lip_sync, scores
from voxwire.tools.evaluation.items import GROUPS, ITEMS, Item
from voxwire.tools.evaluation.judge import Judge
from voxwire.tools.evaluation.marks import MarkedSpeech, can_judge, record_marks, score_marks
from voxwire.tools.evaluation.page import write_folder
from voxwire.tools.evaluation.recorder import Recorder, SpokenItem


def add_arguments(parser: ArgumentParser) -> None:
    add_url_flag(parser)
    add = parser.add_argument
    add("-o", "--output", type=Path, metavar="DIR", help="save the run, its audio and a page for listening")
    add("--against", type=Path, metavar="DIR", help="a saved run; exit with 1 if this one is worse")
    add("--groups", nargs="+", choices=GROUPS, default=GROUPS, metavar="NAME", help=f"of: {', '.join(GROUPS)}")
    add("--items", type=positive, metavar="N", help="only the first N of each group")
    add("--listeners", type=positive, default=8, metavar="N", help="at once, under load; 1 leaves it out (%(default)s)")
    add("--whisper", default="openai/whisper-small", metavar="DIR_OR_HUB_ID", help="the judge (%(default)s)")
    add("--stock-piper", metavar="VOICE", help="also score stock Piper, in process, with this voice")
    add("--stock-kokoro", metavar="VOICE", help="also score Kokoro's whole graph, in process, with this voice")
    add("--marks", action="store_true", help="check word times and lip closures instead, on the English items")
    add("--aligner", default=MarksConfig().aligner, metavar="DIR_OR_HUB_ID", help="the judge of marks (%(default)s)")
    add_request_flags(parser)


def run(arguments: Namespace) -> int:
    if arguments.marks:
        return _check_marks(arguments)
    saved = scores.read_run(arguments.against) if arguments.against else None
    if saved and saved.whisper != arguments.whisper:
        raise SetupError(f"the saved run was judged by {saved.whisper}: give that as --whisper")
    if arguments.output:
        with attempting(f"make the folder {arguments.output}"):
            arguments.output.mkdir(parents=True, exist_ok=True)
    stocks = _stock_runtimes(arguments)
    judge = Judge(arguments.whisper)
    model, recordings, skipped = asyncio.run(_record(arguments))
    for condition, stock in stocks.items():
        items = [
            recording.item
            for recording in recordings
            if recording.condition == "alone" and recording.item.group not in ("cloning", "descriptions")
        ]
        recordings += [
            SpokenItem(item, condition, b"".join(stock.stream(item.text)), stock.sample_rate) for item in items
        ]
    result = scores.Run(model=model, whisper=arguments.whisper, skipped=skipped, scores=[])
    for recording in recordings:
        show_progress(f"listening: {len(result.scores) + 1}/{len(recordings)}")
        result.scores.append(judge.score(recording))
    print_table(scores.HEADER, scores.rows(result))
    problems = [
        f"Failed, {recording.item.group} {recording.item.number}: {recording.error!r}"
        for recording in recordings
        if recording.error
    ]
    problems += [f"Worse: {line}" for line in scores.regressions(result, saved)] if saved else []
    for line in (*(f"Skipped {name}: {reason!r}" for name, reason in skipped.items()), *problems):
        print(line)
    if arguments.output:
        write_folder(arguments.output, result, recordings)
        print(f"Listen at {(arguments.output / 'index.html').resolve().as_uri()}")
    return int(bool(problems))


def _stock_runtimes(arguments: Namespace) -> dict[str, Peer]:
    stocks = dict[str, Peer]()
    if arguments.stock_piper:
        stocks[scores.STOCK] = StockPiper(Config(checkpoint=arguments.stock_piper))
    if arguments.stock_kokoro:
        config = load_config(None, os.environ, {})
        stocks[scores.STOCK_KOKORO] = StockKokoro(config, arguments.stock_kokoro, tries_quantized=False)
    return stocks


async def _record(arguments: Namespace) -> tuple[str | None, list[SpokenItem], dict[str, str]]:
    """The model's name, the recordings, and why each group that has none was skipped."""
    server, items, skipped = await health(arguments.url, arguments.api_key), list[Item](), {}
    language = (server.get("language") or "").split("-")[0].replace("cmn", "zh")
    for group in dict.fromkeys(arguments.groups):
        speakable = [item for item in ITEMS if item.group == group and language in ("", item.language)]
        items += speakable[: arguments.items]
        if not speakable:
            skipped[group] = f"the model speaks only {server['language']}"
    async with http_client(arguments.api_key) as client:
        recorder = Recorder(client, arguments.url, arguments.fields)
        recordings = await recorder.record(items, "alone", 1, show_progress)
        skipped |= {recording.item.group: recording.error or "" for recording in recordings if recording.is_unsupported}
        recordings = [recording for recording in recordings if recording.item.group not in skipped]
        if recordings and all(recording.error for recording in recordings):
            raise SetupError(f"every request failed: {recordings[0].error!r}")
        if arguments.listeners > 1:
            crowd = f"among {arguments.listeners}"
            recordings += await recorder.record(
                [recording.item for recording in recordings], crowd, arguments.listeners, show_progress
            )
    return server.get("model"), recordings, skipped


def _check_marks(arguments: Namespace) -> int:
    if arguments.output or arguments.against or arguments.stock_piper:
        raise SetupError("--marks only prints its table: leave out --output, --against and --stock-piper")
    groups = [[item for item in ITEMS if item.group == group and can_judge(item)] for group in set(arguments.groups)]
    if not (items := sorted((item for own in groups for item in own[: arguments.items]), key=ITEMS.index)):
        raise SetupError("--marks needs plain English items, such as those of --groups english")
    require_extra("aligner", "transformers")
    from voxwire.recognition.ctc import CtcRecognizer

    recordings = asyncio.run(_record_marks(arguments, items))
    show_progress("listening")
    score, problems = score_marks(CtcRecognizer(arguments.aligner), recordings)
    sources = sorted({source for speech in recordings for source in speech.sources})
    print_table(lip_sync.HEADER, [score.row(", ".join(sources))])
    if delays_ms := [speech.delay_ms for speech in recordings if speech.delay_ms is not None]:
        print(f"First packet, with marks against without: {median(delays_ms):+.1f} ms at the median.")
    problems += [f"The visemes have {score.gaps} gaps or overlaps."] * bool(score.gaps)
    for line in problems:
        print(line)
    return int(bool(problems))


async def _record_marks(arguments: Namespace, items: list[Item]) -> list[MarkedSpeech]:
    recordings = list[MarkedSpeech]()
    try:
        async with connect(arguments.url, api_key=arguments.api_key) as client:
            for item in items:
                show_progress(f"speaking: {len(recordings) + 1}/{len(items)}")
                recordings.append(await record_marks(client, item, arguments.fields))
    except SpeechError as error:
        raise SetupError(f"--marks needs a voxwire server that speaks English: {error}") from error
    return recordings
