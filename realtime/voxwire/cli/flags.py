"""Flags that several commands share."""

import contextlib
import json
import math
import os
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import Any

from voxwire.base.models import LOADERS
from voxwire.config import Config, check_secret
from voxwire.config.loading import load_config

DEFAULT_URL = "http://127.0.0.1:8091"

# Each flag's setting.
_MODEL_FLAGS = {
    "model": "model",
    "checkpoint": "checkpoint",
    "device": "device",
    "voices": "piper.voices",
    "upstream_url": "upstream.url",
    "lora_path": "voxcpm2.lora_path",
    "lora_r": "voxcpm2.lora_r",
    "lora_alpha": "voxcpm2.lora_alpha",
}
_SERVER_FLAGS = {name: name for name in ("host", "port", "data_dir", "api_key", "allow_no_key")}
_WYOMING_FLAGS = {f"wyoming_{name}": f"wyoming.{name}" for name in ("port", "host", "allow_no_key")}


def add_server_flags(parser: ArgumentParser) -> None:
    add_model_flags(parser)
    parser.add_argument("--host", help="the address to listen on (127.0.0.1)")
    parser.add_argument("--port", type=int, help="8091; 0 takes any free port")
    add_data_flag(parser)
    parser.add_argument("--api-key", metavar="KEY", help="that callers must send; VOXWIRE_API_KEY hides it from ps")
    parser.add_argument("--allow-no-key", action="store_const", const=True, help="listen beyond loopback without one")


def add_wyoming_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--wyoming-port", type=int, metavar="PORT", help="also serve Home Assistant, usually on 10200")
    parser.add_argument("--wyoming-host", metavar="HOST", help="the address for that port (that of --host)")
    why = "open that port beyond loopback or beside API keys, although Wyoming has no keys"
    parser.add_argument("--wyoming-allow-no-key", action="store_const", const=True, help=why)


def add_model_flags(parser: ArgumentParser) -> None:
    models = f"auto (VoxCPM2 on a CUDA GPU, otherwise Piper), or one of {', '.join(LOADERS)}"
    parser.add_argument("--model", help=models)
    add_checkpoint_flags(parser)
    parser.add_argument("--voices", type=names, metavar="A,B,C", help="more Piper voices, as hub names or .onnx files")
    parser.add_argument("--upstream-url", metavar="URL", help="of a speech server to front: http://HOST:PORT/v1")
    parser.add_argument("--lora-path", metavar="PATH", help="a LoRA of the voxcpm package, to merge into VoxCPM2")
    parser.add_argument("--lora-r", type=positive, metavar="N", help="its rank, to check; it is read from the weights")
    parser.add_argument("--lora-alpha", type=positive_number, metavar="N", help="(from lora_config.json, or else 16)")
    parser.add_argument("--config", type=Path, metavar="FILE", help="a TOML file of settings")


def add_data_flag(parser: ArgumentParser) -> None:
    parser.add_argument("--data-dir", metavar="DIR", help="where voices are kept (~/.local/share/voxwire)")


def add_checkpoint_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--checkpoint", metavar="DIR_OR_HUB_ID", help="a folder, a hub id, or a Piper voice's name")
    parser.add_argument("--device", help="auto, cpu, mps, cuda or cuda:N")


def add_url_flag(parser: ArgumentParser) -> None:
    parser.add_argument("--url", default=DEFAULT_URL, help="the server (%(default)s)")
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
    given = {name: getattr(arguments, name) for name in (*_MODEL_FLAGS, "config")}
    given["voices"] = arguments.voices and ",".join(arguments.voices)
    return [f"--{name.replace('_', '-')}={value}" for name, value in given.items() if value is not None]


def config_from(arguments: Namespace) -> Config:
    settings: dict[str, Any] = {}
    for flag, path in (_MODEL_FLAGS | _SERVER_FLAGS | _WYOMING_FLAGS).items():
        section, _, key = path.rpartition(".")
        (settings.setdefault(section, {}) if section else settings)[key] = getattr(arguments, flag, None)
    if "host" not in arguments:
        del settings["api_key"]  # There it is a client's.
    return load_config(getattr(arguments, "config", None), os.environ, settings)


def names(text: str) -> list[str]:
    if not all(listed := [name.strip() for name in text.split(",")]):
        raise ArgumentTypeError(f"must be names with commas between them, got {text!r}")
    return listed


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
    try:
        return check_secret(text)
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from error


def _json_object(text: str) -> dict[str, Any]:
    with contextlib.suppress(ValueError):
        if isinstance(fields := json.loads(text), dict):
            return fields
    raise ArgumentTypeError(f'must be a JSON object such as {{"voice": "anna"}}, got {text!r}')
