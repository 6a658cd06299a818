"""Defines the flags that tell `say` and `batch` how to speak. They match those of the `voxcpm` command."""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

from voxwire.audio.codecs import TELEPHONE_CODECS, TELEPHONE_RATE
from voxwire.audio.encode import MEDIA_TYPES, Format
from voxwire.base.errors import SetupError
from voxwire.base.text_files import read_text
from voxwire.cli.flags import add_data_flag, add_model_flags, config_from
from voxwire.config import Config
from voxwire.library.request import SpeechCallOptions
from voxwire.marks.captions import CAPTION_FORMATS

_DAY_S = 86400.0


def add_speech_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--format", choices=MEDIA_TYPES, help="(wav)")
    add("--sample-rate", type=int, metavar="HZ", help="(48000, or 8000 for mulaw and alaw)")
    add("--captions", choices=CAPTION_FORMATS, help="also write captions, beside the audio and under its name")
    add = parser.add_argument_group("voice").add_argument
    add("--voice", metavar="NAME", help="the model's own, or a stored one")
    add("--control", "--instructions", dest="instructions", metavar="TEXT", help="a description of the voice")
    add("--reference-audio", "-ra", metavar="FILE", help="a recording whose timbre to clone")
    add("--prompt-audio", "-pa", metavar="FILE", help="a recording to continue")
    transcript = parser.add_mutually_exclusive_group()
    transcript.add_argument("--prompt-text", "-pt", metavar="TEXT", help="what --prompt-audio says")
    transcript.add_argument("--prompt-file", type=Path, metavar="FILE", help="the same, from a file")
    add("--denoise", action="store_const", const=True, help="clean the recordings")
    add("--language", metavar="CODE")
    add("--speed", type=float, metavar="N", help="0.25 to 4")
    add("--seed", type=int, metavar="N")
    add("--cfg-value", type=float, metavar="N", help="guidance")
    add("--inference-timesteps", type=int, metavar="N", help="2 to 50")
    add("--normalize", action=BooleanOptionalAction, help="write numbers out as words (on)")
    add_model_flags(parser)
    parser.add_argument("--model-path", "--hf-model-id", dest="checkpoint", metavar="NAME", help="--checkpoint")
    add_data_flag(parser)


def speech_options(arguments: Namespace, format_: Format | None = None) -> dict[str, Any]:
    """`format_` is the one that a file's name asks for."""
    options = {name: value for name, value in vars(arguments).items() if name in SpeechCallOptions.model_fields}
    options["marks"] = bool(arguments.captions)
    if (arguments.format or format_) in TELEPHONE_CODECS and arguments.sample_rate is None:
        options["sample_rate"] = TELEPHONE_RATE
    if arguments.prompt_file:
        options["prompt_text"] = read_text(arguments.prompt_file)
    if bool(options["prompt_audio"]) != bool(options["prompt_text"]):
        raise SetupError("--prompt-audio goes with --prompt-text or --prompt-file")
    return {name: value for name, value in options.items() if value is not None}


def patient_config(arguments: Namespace) -> Config:
    """Alone in the process, a slow pipe keeps nobody else waiting."""
    config = config_from(arguments)
    limits = config.limits.model_copy(update={"text_timeout_s": _DAY_S})
    return config.model_copy(update={"engine": replace(config.engine, read_timeout_s=_DAY_S), "limits": limits})
