"""Strict, frozen values for everything that users write, and plain words for their mistakes."""

import difflib

from pydantic import BaseModel, ConfigDict, ValidationError

from voxwire.errors import quoted

_MAX_PROBLEMS = 5


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


def explain(error: ValidationError, model: type[BaseModel], noun: str = "field") -> str:
    problems = []
    for problem in error.errors(include_url=False)[:_MAX_PROBLEMS]:
        name = ".".join(map(str, problem["loc"]))
        if problem["type"] == "extra_forbidden":
            problems.append(f"unknown {noun} {quoted(name)}{suggestion(name, field_paths(model))}")
        elif problem["type"] == "missing":
            problems.append(f"{name} is required")
        else:
            rule = problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
            # A whole table may hold a secret.
            got = "" if isinstance(problem["input"], dict) else f", got {quoted(problem['input'])}"
            problems.append(f"{name}: {rule}{got}" if name else rule)
    return "; ".join(problems)


def field_paths(model: type[BaseModel]) -> list[str]:
    """Every setting of a model, nested ones as `section.key`."""
    paths = []
    for name, field in model.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            paths += [f"{name}.{path}" for path in field_paths(field.annotation)]
        else:
            paths.append(name)
    return paths


def suggestion(name: str, known: list[str]) -> str:
    close = difflib.get_close_matches(name[:100], known, n=1)
    return f" (did you mean {close[0]!r}?)" if close else ""
