"""Describes what programs can depend on, as a set of lines. A line that goes missing is a broken promise."""

import argparse
import dataclasses
import importlib
import inspect
import typing
from unittest import mock

import pytest
from pydantic import BaseModel

from tests.serving import wire
from voxwire.cli import main
from voxwire.config import Config
from voxwire.server.app import Application

PUBLIC_MODULES = ["voxwire", "voxwire.client", "voxwire.integrations.pipecat", "voxwire.integrations.livekit"]
# A program is handed these, and never makes one.
MADE_BY_VOXWIRE = {"Client", "Utterance", "Synthesizer"}


def python_names():
    for module in map(importlib.import_module, PUBLIC_MODULES):
        for name in module.__all__:
            yield from _python_object(f"python {module.__name__}.{name}", getattr(module, name))


def _python_object(path, thing):
    yield path
    if typing.is_typeddict(thing):
        yield from (f"{path}[{key}]" for key in thing.__annotations__)
    elif inspect.isclass(thing):
        if dataclasses.is_dataclass(thing):
            yield from (f"{path}.{field.name}" for field in dataclasses.fields(thing) if field.name[0] != "_")
        ours = [base for base in reversed(thing.__mro__) if base.__module__.startswith("voxwire")]
        for name, member in {name: member for base in ours for name, member in vars(base).items()}.items():
            is_special = name.startswith("__") and inspect.isfunction(member)
            if (is_special or name[0] != "_") and not (name == "__init__" and thing.__name__ in MADE_BY_VOXWIRE):
                yield from _python_object(f"{path}.{name}", member)
    elif inspect.isfunction(thing):
        for place, parameter in enumerate(inspect.signature(thing).parameters.values()):
            if parameter.name == "self":
                continue
            yield f"{path}({parameter.name})"
            if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
                yield f"{path}({parameter.name}) is argument {place}"
            if parameter.default is not parameter.empty:
                yield f"{path}({parameter.name}) is optional"


def flags():
    with (
        mock.patch.object(argparse.ArgumentParser, "parse_args", autospec=True, side_effect=SystemExit) as parse,
        pytest.raises(SystemExit),
    ):
        main([])
    yield from _flags_of(parse.call_args.args[0])


def _flags_of(parser):
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for command in action.choices.values():
                yield from _flags_of(command)
            continue
        for flag in action.option_strings:
            yield f"flag {parser.prog} {flag}"
            yield from (f"flag {parser.prog} {flag} {choice}" for choice in action.choices or ())


def config_keys(model=Config, prefix="config "):
    for name, field in model.model_fields.items():
        yield prefix + name
        for kind in (field.annotation, *typing.get_args(field.annotation)):
            if typing.get_origin(kind) is typing.Literal:
                yield from (f"{prefix}{name} = {choice}" for choice in typing.get_args(kind))
            elif typing.get_origin(kind) is None and inspect.isclass(kind) and issubclass(kind, BaseModel):
                yield from config_keys(kind, f"{prefix}{name}.")


def routes():
    yield from _routes_in(Application(Config()).routes, "")


def _routes_in(routes, prefix):
    for route in routes:
        if inner := getattr(route, "routes", None):
            yield from _routes_in(inner, prefix + route.path)
        else:
            yield from (f"route {verb} {prefix}{route.path}" for verb in getattr(route, "methods", None) or ["ANY"])


async def messages(url, http):
    """Holds a conversation that uses every message, and describes the answers, `/health` and the metrics."""
    options = {"voice": "default", "sample_rate": 24000, "live": True, "marks": True, "speed": 1.0, "seed": 1}
    unset = dict.fromkeys(["language", "normalize", "instructions", "cfg_value", "inference_timesteps"])
    async with wire(url) as socket:
        await socket.send("speak", id="a", text="One ", more=True, **options, **unset)
        await socket.send("append", id="a", text="two.")
        await socket.send("flush", id="a")
        await socket.send("end", id="a")
        await socket.until("done", id="a", reason="complete")
        await socket.send("cancel", id="a", played_ms=20)
        await socket.until("cancelled")
        await socket.send("speak", id="b", text="Hello.", speed=99)
        await socket.until("done", id="b", reason="error")
        await socket.send("end", id="unknown")
        await socket.until("error")
    events = [event for event in socket.log if isinstance(event, dict)]
    metrics = (await http.get(f"{url}/metrics")).text.splitlines()
    return [
        *(line for event in events for line in _fields(f"message {event['type']}", event)),
        *_fields("health", (await http.get(f"{url}/health")).json()),
        *(line.replace("# TYPE", "metric") for line in metrics if line.startswith("# TYPE voxwire")),
    ]


def _fields(path, value):
    yield path
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _fields(f"{path}.{name}", inner)
    elif isinstance(value, list):
        for inner in value:
            yield from _fields(f"{path}[]", inner)
