"""A route that describes itself, so that the OpenAPI description is made from the routes that are served."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from pydantic import BaseModel
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

JSON = "application/json"


@dataclass(frozen=True)
class Operation:
    method: str
    path: str
    summary: str
    takes: dict[str, type[BaseModel] | None] | None = None  # by media type
    gives: tuple[str, ...] = (JSON,)
    status: int = 200
    query: tuple[str, ...] = ()
    needs_key: bool = True


class DescribedRoute(Route):
    def __init__(self, endpoint: Callable[[Request], Awaitable[Response]], operation: Operation) -> None:
        super().__init__(operation.path, endpoint, methods=[operation.method])
        self.operation = operation
