"""Flags that several commands share."""

import contextlib
import json
import math
import os
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import Any

from voxwire.config import Config, load_config

_CONFIG_FLAGS = ("model", "checkpoint", "device", "host", "port", "data_dir")


def add_model_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--model", help="auto (VoxCPM2 on a CUDA GPU, otherwise Piper), voxcpm2 or piper")
    add_checkpoint_flags(parser)
    parser.add_argument("--config", type=Path, metavar="FILE", help="a TOML file of settings")


def add_checkpoint_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--checkpoint", metavar="DIR_OR_HUB_ID", help="a folder, a hub id, or a Piper voice's name")
    parser.add_argument("--device", help="auto, cpu, mps, cuda or cuda:N")


def add_url_flag(parser: ArgumentParser) -> None:
    parser.add_argument("--url", default="http://127.0.0.1:8091", help="the server (%(default)s)")


def add_request_flags(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--fields", type=_json_object, default={}, metavar="JSON", help='for each request: {"voice": "…"}'
    )
    parser.add_argument("--api-key", metavar="KEY", help="sent as a bearer token over HTTP")


def config_from(arguments: Namespace) -> Config:
    flags = {name: getattr(arguments, name, None) for name in _CONFIG_FLAGS}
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


def _json_object(text: str) -> dict[str, Any]:
    try:
        if isinstance(fields := json.loads(text), dict):
            return fields
    except ValueError:
        pass
    raise ArgumentTypeError(f'must be a JSON object such as {{"voice": "anna"}}, got {text!r}')
