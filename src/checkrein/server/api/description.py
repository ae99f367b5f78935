"""The OpenAPI description, made from the routes' own declarations."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode

from checkrein.server.access import EVERY_ROLE
from checkrein.server.routing import JSON, PUBLIC, Endpoint, Operation, RequestContext, endpoint

Json = dict[str, Any]
Schemas = dict[tuple[Any, JsonSchemaMode], Json]


@dataclass(slots=True)
class Fault:
    message: str


@dataclass(slots=True)
class Failure:
    error: Fault


class _SchemaNames(GenerateJsonSchema):
    """Generated clients name their types after the schemas, so those do not follow a class's renaming."""

    def normalize_name(self, name: str) -> str:
        return super().normalize_name("Finding" if name == "ScanFinding" else name)


def describe(routes: Sequence[Endpoint]) -> Json:
    """The routes under /v1. The console's pages are for browsers."""
    routes = [route for route in routes if route.path.startswith("/v1/")]
    kinds: list[tuple[Any, JsonSchemaMode]] = [(Failure, "serialization")]
    kinds += [(route.operation.body, "validation") for route in routes]
    kinds += [(route.operation.reply, "serialization") for route in routes]
    schemas, definitions = TypeAdapter.json_schemas(
        [(kind, mode, TypeAdapter(kind)) for kind, mode in dict.fromkeys(kinds) if kind],
        ref_template="#/components/schemas/{model}",
        schema_generator=_SchemaNames,
    )
    paths: dict[str, Json] = {}
    for route in routes:
        for verb in route.verbs:
            paths.setdefault(route.path_format, {})[verb.lower()] = _operation(route, verb, schemas)
    return {
        "openapi": "3.1.0",
        "info": {"title": "Checkrein", "version": version("checkrein")},
        "paths": paths,
        "components": {
            "schemas": definitions["$defs"],
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(route: Endpoint, verb: str, schemas: Schemas) -> Json:
    operation = route.operation
    public = operation.roles == PUBLIC
    reply = schemas.get((operation.reply, "serialization"), {})
    failure = schemas[Failure, "serialization"]
    described: Json = {
        "operationId": route.name if len(route.verbs) == 1 else f"{route.name}_{verb.lower()}",
        "summary": operation.summary,
        "description": "Needs no token." if public else f"Roles: {', '.join(sorted(operation.roles))}.",
        "security": [] if public else [{"token": []}],
        "parameters": [
            *(_parameter(name, "path", {"type": "string"}, required=True) for name in route.param_convertors),
            *(_parameter(name, "header", {"type": "string"}) for name in operation.headers),
            *_query(operation),
        ],
        "responses": {
            str(operation.status): {"description": "Done.", "content": {operation.media: {"schema": reply}}},
            "default": {"description": "Refused.", "content": {JSON: {"schema": failure}}},
        },
    }
    if operation.body:
        content = {JSON: {"schema": schemas[operation.body, "validation"]}}
        described["requestBody"] = {"required": True, "content": content}
    elif verb == "POST":  # if there is a body, its handler reads it
        described["requestBody"] = {"content": {JSON: {"schema": {"type": "object"}}}}
    return described


def _query(operation: Operation) -> list[Json]:
    schema = operation.query.model_json_schema() if operation.query else {}
    return [
        _parameter(name, "query", _never_null(field), required=name in schema.get("required", ()))
        for name, field in schema.get("properties", {}).items()
    ]


def _never_null(field: Json) -> Json:
    """In a query, None is said by leaving the parameter out."""
    if "anyOf" not in field:
        return field
    given: Json = field["anyOf"][0]
    return given | {key: value for key, value in field.items() if key not in ("anyOf", "default")}


def _parameter(name: str, place: str, schema: Json, *, required: bool = False) -> Json:
    return {"name": name, "in": place, "required": required, "schema": schema}


@endpoint("GET", "/openapi.json", roles=EVERY_ROLE, summary="Describe the API")
def openapi(context: RequestContext) -> Json:
    return describe(context.request.app.routes)


ROUTES = [openapi]
