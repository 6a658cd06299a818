"""Strict, frozen values for everything that users write, and plain words for their mistakes."""

import dataclasses
import difflib
from typing import Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, create_model

from voxwire.base.errors import quoted

_MAX_PROBLEMS = 5
_SECRET_FIELDS = {"api_key", "keys", "ice_servers", "storage_options", "url"}


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


def from_table(section: Any) -> BeforeValidator:
    """Lets a table stand for a plain dataclass, checked as strictly as if that were a model."""
    fields: dict[str, Any] = {field.name: (field.type, field) for field in dataclasses.fields(section)}
    model = create_model(section.__name__, __base__=Strict, **fields)
    return BeforeValidator(lambda x: x if isinstance(x, section) else section(**dict(model.model_validate(x))))


def explain(error: ValidationError, model: type, noun: str = "field") -> str:
    problems = []
    for problem in error.errors(include_url=False)[:_MAX_PROBLEMS]:
        name = ".".join(map(str, problem["loc"]))
        if problem["type"] == "extra_forbidden":
            problems.append(f"unknown {noun} {quoted(name)}{suggestion(name, field_paths(model))}")
        elif problem["type"] == "missing":
            problems.append(f"{name} is required")
        else:
            rule = problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
            may_be_secret = isinstance(problem["input"], dict) or not _SECRET_FIELDS.isdisjoint(problem["loc"])
            got = "" if may_be_secret else f", got {quoted(problem['input'])}"
            problems.append(f"{name}: {rule}{got}" if name else rule)
    return "; ".join(problems)


def field_paths(model: type) -> list[str]:
    """Every setting of a model, nested ones as `section.key`."""
    paths = []
    for name, kind in field_types(model).items():
        paths += [f"{name}.{path}" for path in field_paths(kind)] or [name]
    return paths


def field_types(model: Any) -> dict[str, Any]:
    """Empty for a type that has no fields."""
    if dataclasses.is_dataclass(model):
        return {field.name: field.type for field in dataclasses.fields(model)}
    is_model = isinstance(model, type) and issubclass(model, BaseModel)
    return {name: field.annotation for name, field in model.model_fields.items()} if is_model else {}


def suggestion(name: str, known: list[str]) -> str:
    close = difflib.get_close_matches(name[:100], known, n=1)
    return f" (did you mean {close[0]!r}?)" if close else ""
