"""Speak a text into a file or a pipe: through a running server, or else with the model loaded here."""

import asyncio
import contextlib
import os
import socket
import sys
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Iterator
from pathlib import Path
from urllib.parse import urlsplit

from voxwire.audio.encode import Encoder, Format, Pipe, Write, audio_file, check_rate, format_of
from voxwire.audio.pcm import duration_s
from voxwire.base.errors import SetupError
from voxwire.base.text_files import decoded, write_text
from voxwire.cli import flags, speakers
from voxwire.cli.speech_flags import add_speech_flags, patient_config, speech_options
from voxwire.library.request import SpeechCallOptions, parse_request
from voxwire.marks.captions import CaptionFormat
from voxwire.text.language import named
from voxwire.text.lexicon import Lexicon
from voxwire.text.reader import Style, read_whole

_BROKEN_PIPE = 141


def add_arguments(parser: ArgumentParser) -> None:
    text = parser.add_mutually_exclusive_group()
    text.add_argument("words", nargs="?", metavar="TEXT", help="without it, or with -, standard input as it arrives")
    text.add_argument("--text", "-t", help="the same")
    parser.add_argument("-o", "--output", default="-", metavar="FILE", help="without it, or with -, standard output")
    parser.add_argument("--url", help=f"the server ({flags.DEFAULT_URL}, if it answers and no model is named)")
    parser.add_argument("--show-text", action="store_true", help="print what would be spoken, and load no model")
    flags.add_key_flag(parser)
    add_speech_flags(parser)


def run(arguments: Namespace) -> int:
    if arguments.show_text:
        return _show_text(arguments)
    output = Path(arguments.output)
    is_pipe = arguments.output == "-" or (output.exists() and not (output.is_file() or output.is_dir()))
    try:
        format_ = arguments.format or ("wav" if is_pipe else format_of(output))
        request = parse_request(speech_options(arguments, format_) | {"live": is_pipe})
        check_rate(format_, request.sample_rate)
    except ValueError as error:
        raise SetupError(str(error)) from error
    if arguments.output == "-" and sys.stdout.isatty():
        raise SetupError("audio would garble the terminal: give -o FILE, or pipe it to a player")
    if not is_pipe and (output.is_dir() or not output.parent.is_dir()):
        cause = "it is a folder" if output.is_dir() else f"there is no folder {output.parent}"
        raise SetupError(f"cannot write {output}: {cause}")
    captions_file = _captions_file(output, is_pipe, arguments.captions)
    speech = _speech(arguments, _text(arguments), request)
    try:
        with (_pipe if is_pipe else audio_file)(output, format_, request.sample_rate) as write:
            report, captions = asyncio.run(_write(speech, write, request.sample_rate, arguments.captions))
        if captions_file:
            write_text(captions_file, captions)
    except BrokenPipeError:
        return _BROKEN_PIPE
    except OSError as error:
        raise SetupError(f"cannot write {output}: {error.strerror}") from error
    print(f"{output}: {report}" + (f"; captions in {captions_file}" if captions_file else ""), file=sys.stderr)
    return 0


def _show_text(arguments: Namespace) -> int:
    if arguments.url or arguments.output != "-":
        raise SetupError("--show-text reads the text here and makes no audio: leave out --url and -o")
    request, settings = parse_request(speech_options(arguments)), flags.config_from(arguments).text
    normalizes = settings.normalize if request.normalize is None else request.normalize
    style = Style(named(request.language) or named(settings.language), normalizes, Lexicon(settings.lexicon))
    try:
        for segment in read_whole("".join(_text(arguments)), style):
            if segment.spoken:
                print(segment.spoken, flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes once more as it exits.
        return _BROKEN_PIPE
    return 0


def _captions_file(output: Path, is_pipe: bool, format_: CaptionFormat | None) -> Path | None:
    if not format_:
        return None
    if is_pipe:
        raise SetupError("--captions are written beside the audio's file: give -o FILE")
    if (file := output.with_suffix(f".{format_}")) == output or file.is_dir():
        raise SetupError(f"cannot write captions to {file}: it is {'a folder' if file.is_dir() else 'the audio file'}")
    return file


def _text(arguments: Namespace) -> str | Iterable[str]:
    text: str | None = arguments.words if arguments.text is None else arguments.text
    if text not in (None, "-"):
        return text or ""
    if sys.stdin.isatty():
        print("voxwire: type the text, and end it with Ctrl-D", file=sys.stderr)
    descriptor = sys.stdin.fileno()
    return decoded(iter(lambda: os.read(descriptor, 1 << 16), b""), "standard input")


def _speech(arguments: Namespace, text: str | Iterable[str], request: SpeechCallOptions) -> speakers.Speech:
    own = flags.model_flags(arguments) + ["--data-dir"] * bool(arguments.data_dir)
    if arguments.url and own:
        raise SetupError(f"the server at --url has its own model and voices: leave out {own[0].partition('=')[0]}")
    if arguments.url or (not own and _is_listening(flags.DEFAULT_URL)):
        url = arguments.url or flags.DEFAULT_URL
        return speakers.through_server(url, arguments.api_key, text, request, arguments.captions)
    if not own:
        print(f"voxwire: no server is at {flags.DEFAULT_URL}, so the model is loaded here", file=sys.stderr)
    return speakers.in_process(patient_config(arguments), text, request)


def _is_listening(url: str) -> bool:
    with contextlib.suppress(OSError), socket.create_connection((urlsplit(url).hostname, urlsplit(url).port or 0), 1):
        return True
    return False


@contextlib.contextmanager
def _pipe(path: Path, format_: Format, sample_rate: int) -> Iterator[Write]:
    target = sys.stdout.fileno() if str(path) == "-" else path
    with open(target, "wb", closefd=target is path) as file:
        encoder = Encoder(format_, sample_rate, pipe := Pipe())

        def pass_on() -> None:
            file.write(pipe.drain())
            file.flush()

        def write(pcm: bytes) -> None:
            encoder.write(pcm)
            pass_on()

        yield write
        encoder.close()
        pass_on()


async def _write(
    speech: speakers.Speech, write: Write, sample_rate: int, captions: CaptionFormat | None
) -> tuple[str, str]:
    """Return a line for the user, and the captions."""
    size, first_packet_s = 0, 0.0
    async with speech as utterance, contextlib.aclosing(utterance.audio()) as audio:
        asked_at_s = time.monotonic()
        async for pcm in audio:
            first_packet_s, size = first_packet_s or time.monotonic() - asked_at_s, size + len(pcm)
            await asyncio.to_thread(write, pcm)  # A player reads only as fast as it plays.
    if not size:
        raise SetupError("the text has nothing to say, so no audio was written")
    if utterance.was_cut:
        print("voxwire: the model ran on in at least one sentence, which was cut", file=sys.stderr)
    report = f"{duration_s(size, sample_rate):.1f} s, first packet in {1000 * first_packet_s:.0f} ms"
    return report, await utterance.captions(captions) if captions else ""
