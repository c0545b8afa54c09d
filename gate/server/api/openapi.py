"""The OpenAPI document, from the endpoints and the gate's own models."""

from typing import Any

from pydantic.json_schema import JsonSchemaMode, models_json_schema

from gate.server.api.call import PARAMETERS
from gate.server.api.endpoints import ENDPOINTS, Endpoint, Error
from gate.server.api.handlers import SERVED_BY

_ERRORS = {
    400: "The request cannot be read",
    401: "No valid token",
    403: "Another's name, or not this role's",
    404: "Unknown",
    408: "The body came too slowly",
    409: "The id was used for other content, an action needs an id, or the first executor needs a start",
    410: "It was erased, or has passed its retention",
    413: "The body is too large",
    422: "The gate refuses the message",
    429: "This caller asks too much; see Retry-After",
    503: "Not taken; see Retry-After",
    504: "It is unknown whether it was taken: send it again under the same id",
}
_NAMES: dict[str, dict[str, Any]] = {
    "id": {"in": "path", "required": True, "schema": {"type": "string", "minLength": 1}},
    "route": {"in": "path", "required": True, "schema": {"type": "string", "enum": list(SERVED_BY)}},
    "start": {
        "in": "query",
        "description": "Where the first executor starts: earliest, latest or a time.",
        "schema": {"type": "string"},
    },
    "agent": {"in": "query", "description": "For a reviewer or an operator.", "schema": {"type": "string"}},
}
_MODE: JsonSchemaMode = "validation"


def openapi_document() -> dict[str, Any]:
    models: list[Any] = [
        Error,
        *(model for it in ENDPOINTS for model in (it.body, *it.replies.values()) if model),
    ]
    references, definitions = models_json_schema(
        [(it, _MODE) for it in dict.fromkeys(models)], ref_template="#/components/schemas/{model}"
    )
    schemas = _without_tuples(definitions["$defs"])

    def content(model: Any) -> dict[str, Any]:
        return {"content": {"application/json": {"schema": references[model, _MODE]}}}

    def operation(endpoint: Endpoint) -> dict[str, Any]:
        replies = {
            code: {"description": (it.__doc__ or it.__name__).split("\n")[0], **content(it)}
            for code, it in endpoint.replies.items()
        }
        replies |= {code: {"description": text, **content(Error)} for code, text in _ERRORS.items()}
        described = {
            "operationId": endpoint.handler.__name__,
            "summary": endpoint.summary,
            "description": f"Roles: {', '.join(endpoint.roles)}.",
            "parameters": [{"name": it, **_parameter(it)} for it in endpoint.parameters],
            "responses": {str(code): it for code, it in replies.items()},
        }
        if endpoint.body is None:
            return described
        schema = schemas[references[endpoint.body, _MODE]["$ref"].rpartition("/")[2]]
        schema["required"] = [it for it in schema["required"] if it not in endpoint.filled]
        return described | {"requestBody": {"required": True, **content(endpoint.body)}}

    paths: dict[str, dict[str, Any]] = {}
    for endpoint in ENDPOINTS:
        paths.setdefault(endpoint.path, {})[endpoint.method.lower()] = operation(endpoint)
    return {
        "openapi": "3.1.0",
        "info": {"title": "metagate", "version": "1"},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _without_tuples(schema: Any) -> Any:
    """Many tools misread `prefixItems`. Ours are pairs of one type, which an array's length can say."""
    if isinstance(schema, list):
        return list(map(_without_tuples, schema))
    if not isinstance(schema, dict):
        return schema
    plain = {name: _without_tuples(it) for name, it in schema.items()}
    if parts := plain.pop("prefixItems", None):
        plain["items"] = parts[0] if all(it == parts[0] for it in parts) else {"anyOf": parts}
    return plain


def _parameter(name: str) -> dict[str, Any]:
    if name in _NAMES:
        return _NAMES[name]
    default, least, _, meaning = PARAMETERS[name]
    return {
        "in": "query",
        "description": meaning,
        "schema": {"type": "number", "minimum": least, "default": default},
    }
