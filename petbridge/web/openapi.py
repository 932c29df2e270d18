"""The OpenAPI document, made from the routes' own declarations."""

import re
from collections.abc import Sequence
from types import UnionType
from typing import Any, Union, get_args, get_origin

import msgspec

from petbridge import __version__
from petbridge.core.access import Scope
from petbridge.web.routes import Failure, Reply, Route, Routes

_PATH_VALUE = re.compile(r"<(?:\w+:)?(\w+)>")
_SECURITY = {
    "bearer": {"type": "http", "scheme": "bearer"},
    "header": {"type": "apiKey", "in": "header", "name": "x-pet-bridge-token"},
    "query": {"type": "apiKey", "in": "query", "name": "token"},
}


def routes(described: Sequence[Route]) -> Routes:
    routes = Routes()

    @routes.get("/openapi.json", Scope.READ)
    async def openapi() -> dict[str, Any]:
        """This list of routes, as an OpenAPI 3.1 document."""
        return document([*described, *routes])

    return routes


def document(routes: Sequence[Route]) -> dict[str, Any]:
    paths: dict[str, dict[str, Any]] = {}
    components: dict[str, Any] = {}

    def schema(kind: Any) -> dict[str, Any]:
        if get_origin(kind) in (Union, UnionType):
            return {"anyOf": [schema(choice) for choice in get_args(kind)]}
        return _schema(kind, components)

    for route in routes:
        if route.method == "WEBSOCKET":
            continue
        if isinstance(route.gives, str) or route.gives is Reply:
            content: dict[str, Any] = {route.gives if isinstance(route.gives, str) else "*/*": {}}
        else:
            content = _json(schema(route.gives))
        operation = {
            "summary": route.summary.partition("\n")[0],
            "x-needs": route.needs,
            "parameters": _parameters(route),
            "responses": {
                str(route.status): {"description": "Success.", "content": content},
                "default": {"description": "A refusal.", "content": _json(schema(Failure))},
            },
        }
        if route.takes:
            operation["requestBody"] = {"content": _json(schema(route.takes))}
        paths.setdefault(_PATH_VALUE.sub(r"{\1}", route.path), {})[route.method.lower()] = operation
    return {
        "openapi": "3.1.0",
        "info": {"title": "petbridge", "version": __version__},
        "security": [{}, *({name: []} for name in _SECURITY)],
        "paths": paths,
        "components": {"schemas": components, "securitySchemes": _SECURITY},
    }


def _schema(kind: Any, components: dict[str, Any]) -> dict[str, Any]:
    """Returns `kind`'s schema and fills `components`. A clashing struct name gets a prefix."""
    for prefix in ("", *(f"{n}." for n in range(2, 100))):
        template = f"#/components/schemas/{prefix}{{name}}"
        (schema,), needed = msgspec.json.schema_components([kind], ref_template=template)
        if all(components.get(prefix + name, part) == part for name, part in needed.items()):
            break
    components.update({prefix + name: part for name, part in needed.items()})
    return schema


def _parameters(route: Route) -> list[dict[str, Any]]:
    parameters = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string", "minLength": 1}}
        for name in _PATH_VALUE.findall(route.path)
    ]
    for field in msgspec.structs.fields(route.types["query"]) if "query" in route.types else ():
        place = {"name": field.encode_name, "in": "query", "required": field.required}
        parameters.append(place | {"schema": msgspec.json.schema(field.type)})
    return parameters


def _json(schema: dict[str, Any]) -> dict[str, Any]:
    return {"application/json": {"schema": schema}}
