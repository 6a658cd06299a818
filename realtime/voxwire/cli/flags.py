"""Flags that several commands share."""

import contextlib
import json
import math
import os
import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import Any

from voxwire.config import Config, load_config

_CONFIG_FLAGS = ("model", "checkpoint", "device", "host", "port", "data_dir", "api_key", "allow_no_key")


def add_server_flags(parser: ArgumentParser) -> None:
    add_model_flags(parser)
    parser.add_argument("--host", help="the address to listen on (127.0.0.1)")
    parser.add_argument("--port", type=int, help="8091; 0 takes any free port")
    parser.add_argument("--data-dir", metavar="DIR", help="where voices are kept (~/.local/share/voxwire)")
    parser.add_argument("--api-key", metavar="KEY", help="that callers must send; VOXWIRE_API_KEY hides it from ps")
    parser.add_argument("--allow-no-key", action="store_const", const=True, help="listen beyond loopback without one")


def add_model_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--model", help="auto (VoxCPM2 on a CUDA GPU, otherwise Piper), voxcpm2 or piper")
    add_checkpoint_flags(parser)
    parser.add_argument("--config", type=Path, metavar="FILE", help="a TOML file of settings")


def add_checkpoint_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--checkpoint", metavar="DIR_OR_HUB_ID", help="a folder, a hub id, or a Piper voice's name")
    parser.add_argument("--device", help="auto, cpu, mps, cuda or cuda:N")


def add_url_flag(parser: ArgumentParser) -> None:
    parser.add_argument("--url", default="http://127.0.0.1:8091", help="the server (%(default)s)")
    add_key_flag(parser)


def add_key_flag(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--api-key",
        type=_key,
        default=os.environ.get("VOXWIRE_API_KEY") or None,
        metavar="KEY",
        help="the server's (VOXWIRE_API_KEY)",
    )


def add_request_flags(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--fields", type=_json_object, default={}, metavar="JSON", help='for each request: {"voice": "…"}'
    )


def model_flags(arguments: Namespace) -> list[str]:
    """To pass on to a server."""
    names = "model", "checkpoint", "device", "config"
    return [f"--{name}={value}" for name in names if (value := getattr(arguments, name)) is not None]


def config_from(arguments: Namespace) -> Config:
    flags = {name: getattr(arguments, name, None) for name in _CONFIG_FLAGS}
    if "host" not in arguments:
        del flags["api_key"]  # There it is a client's.
    return load_config(getattr(arguments, "config", None), os.environ, flags)


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"must be a whole number from 1 up, got {text!r}")
    return int(text)


def positive_number(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise ArgumentTypeError(f"must be a number above 0, got {text!r}")


def _key(text: str) -> str:
    if not re.fullmatch("[!-~]+", text):
        raise ArgumentTypeError("must be letters, digits and punctuation in ASCII, with no spaces")
    return text


def _json_object(text: str) -> dict[str, Any]:
    try:
        if isinstance(fields := json.loads(text), dict):
            return fields
    except ValueError:
        pass
    raise ArgumentTypeError(f'must be a JSON object such as {{"voice": "anna"}}, got {text!r}')
