"""Validates what users write into strict, frozen values, and explains their mistakes in plain words."""

import difflib
from typing import Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from voxwire.base.errors import RequestError, quoted

_MAX_PROBLEMS = 5
_SECRET_FIELDS = {"api_key", "keys", "ice_servers", "storage_options", "turn_secret", "url"}
STRICT = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)
_Model = TypeVar("_Model", bound=BaseModel)


class Strict(BaseModel):
    model_config = ConfigDict(**STRICT, frozen=True)


def from_table(section: type) -> BeforeValidator:
    """Lets a table stand for a dataclass, which strict validation otherwise takes only as an instance."""
    return BeforeValidator(lambda value: section(**value) if isinstance(value, dict) else value)


def parse(model: type[_Model], fields: object, noun: str = "field", strict: bool | None = None) -> _Model:
    """Validate a request's fields, or raise a refusal that names the first field at fault."""
    try:
        return model.model_validate(fields, strict=strict)
    except ValidationError as error:
        param = ".".join(map(str, error.errors()[0]["loc"]))
        raise RequestError("invalid_request", explain(error, model, noun), param or None) from error


def explain(error: ValidationError, model: type, noun: str = "field") -> str:
    problems = []
    for problem in error.errors(include_url=False)[:_MAX_PROBLEMS]:
        name = ".".join(map(str, problem["loc"]))
        if problem["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
            problems.append(f"unknown {noun} {quoted(name)}{suggestion(name, field_paths(model))}")
        elif problem["type"] == "missing":
            problems.append(f"{name} is required")
        else:
            rule = problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
            may_be_secret = isinstance(problem["input"], dict) or not _SECRET_FIELDS.isdisjoint(problem["loc"])
            got = "" if may_be_secret else f", got {quoted(problem['input'])}"
            problems.append(f"{name}: {rule}{got}" if name else rule)
    return "; ".join(problems)


def field_paths(model: Any) -> list[str]:
    """Every setting of a model, nested ones as `section.key`."""
    paths = []
    for name, field in getattr(model, "__pydantic_fields__", {}).items():
        paths += [f"{name}.{path}" for path in field_paths(field.annotation)] or [name]
    return paths


def suggestion(name: str, known: list[str]) -> str:
    close = difflib.get_close_matches(name[:100], known, n=1)
    return f" (did you mean {close[0]!r}?)" if close else ""
