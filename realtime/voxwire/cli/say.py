"""Have a running server speak a text into a WAV file."""

import asyncio
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from voxwire.audio.wav import generated_wav
from voxwire.cli.flags import add_url_flag
from voxwire.client import SpeechError, Utterance, connect
from voxwire.errors import SetupError

_OPTIONS = ("voice", "seed", "sample_rate")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("text", metavar="TEXT")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE", help="a .wav file")
    add_url_flag(parser)
    parser.add_argument("--voice")
    parser.add_argument("--seed", type=int)
    parser.add_argument("--sample-rate", type=int, metavar="HZ")


def run(arguments: Namespace) -> int:
    output: Path = arguments.output
    if output.suffix.lower() not in ("", ".wav"):
        raise SetupError(f"the output is a WAV file, so name it .wav, not {output.suffix}")
    if not output.parent.is_dir():
        raise SetupError(f"cannot write {output}: there is no folder {output.parent}")
    try:
        utterance, pcm = asyncio.run(_speak(arguments))
    except SpeechError as error:
        if error.code != "connection":
            raise
        raise SetupError(f"{error.message}. Is `voxwire serve` running there?") from error
    done = utterance.done or {}
    if not pcm:
        raise SetupError("the text has nothing to say, so no file was written")
    try:
        output.write_bytes(generated_wav(pcm, utterance.sample_rate))
    except OSError as error:
        raise SetupError(f"cannot write {output}: {error.strerror}") from error
    first_packet_ms = done["timing"]["first_packet_ms"]
    print(f"{output}: {done['audio_ms'] / 1000:.1f} s, first packet in {first_packet_ms:.0f} ms", file=sys.stderr)
    if done["reason"] == "length_limit":
        print("voxwire: the model ran on in at least one sentence, which was cut", file=sys.stderr)
    return 0


async def _speak(arguments: Namespace) -> tuple[Utterance, bytes]:
    async with connect(arguments.url, api_key=arguments.api_key) as client:
        options = {name: getattr(arguments, name) for name in _OPTIONS}
        utterance = await client.speak(arguments.text, live=False, **options)
        return utterance, await utterance.read()
