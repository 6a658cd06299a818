"""Serves `GET /openapi.json`, which is made from the description that each HTTP route carries."""

import re
from collections.abc import Iterable

from pydantic.json_schema import models_json_schema
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute

from voxwire import __version__
from voxwire.base.bounded_json import JsonObject
from voxwire.transports.http import JSON, DescribedRoute, Operation

_REF = "#/components/schemas/{model}"


def openapi_route(routes: Iterable[BaseRoute]) -> DescribedRoute:
    own = Operation("GET", "/openapi.json", "This description", needs_key=False)
    operations = [*(route.operation for route in routes if isinstance(route, DescribedRoute)), own]

    async def describe(_: Request) -> Response:
        return JSONResponse(_openapi(operations))

    return DescribedRoute(describe, own)


def _openapi(operations: list[Operation]) -> JsonObject:
    bodies = dict.fromkeys(model for op in operations for model in (op.takes or {}).values() if model)
    models = [(model, "validation") for model in bodies]
    _, schemas = models_json_schema(models, ref_template=_REF)  # type: ignore[arg-type]
    paths: dict[str, JsonObject] = {}
    for op in operations:
        paths.setdefault(op.path, {})[op.method.lower()] = _described(op)
    info = {"title": "voxwire", "version": __version__, "description": "The WebSockets are described in the manual."}
    schemes = {name: {"type": "apiKey", "in": "header", "name": name} for op in operations if (name := op.key_header)}
    schemes["key"] = {"type": "http", "scheme": "bearer"}
    components = {"schemas": schemas["$defs"], "securitySchemes": schemes}
    return {"openapi": "3.1.0", "info": info, "paths": paths, "components": components}


def _described(op: Operation) -> JsonObject:
    answer = {"description": "Success", "content": {kind: {} for kind in op.gives}}
    failure = {"description": op.failure, "content": {JSON: {}}}
    described: JsonObject = {"summary": op.summary, "responses": {str(op.status): answer, "default": failure}}
    if op.needs_key:
        described["security"] = [{scheme: []} for scheme in ("key", op.key_header) if scheme]
    parameters = [{"name": name, "in": "path", "required": True} for name in re.findall(r"{(\w+)}", op.path)]
    if parameters := [*parameters, *({"name": name, "in": "query"} for name in op.query)]:
        described["parameters"] = [parameter | {"schema": {"type": "string"}} for parameter in parameters]
    if op.takes:
        schemas = {kind: {"$ref": _REF.format(model=it.__name__)} if it else {} for kind, it in op.takes.items()}
        described["requestBody"] = {"required": True, "content": {kind: {"schema": schemas[kind]} for kind in schemas}}
    return described
