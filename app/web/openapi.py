"""The OpenAPI document: FastAPI's own, plus the key, every error, and bodies read by hand."""

from http import HTTPStatus
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel, TypeAdapter

from app.web.problems import MEDIA_TYPE, ProblemDocument

_REFERENCE = "#/components/schemas/{model}"
_ERRORS = {
    400: "The body could not be read.",
    401: "The key is missing, unknown or revoked.",
    403: "The key's role may not do this.",
    404: "An id is unknown.",
    409: "The request conflicts with what is stored. Nothing changed.",
    413: "The input is past a stated limit.",
    422: "The input was refused. Nothing changed.",
    503: "The service is busy or its database is down. Retry after `Retry-After` seconds.",
}


def request_body(content: dict[str, type[BaseModel]], *, required: bool = True) -> dict[str, Any]:
    """Documents a body that its route reads by itself, as a model for each media type."""
    return {
        "required": required,
        "content": {
            media_type: {"schema": model.model_json_schema(ref_template=_REFERENCE)}
            for media_type, model in content.items()
        },
    }


def document(app: FastAPI) -> dict[str, Any]:
    spec = get_openapi(
        title=app.title,
        version=app.version,
        description=app.description,
        routes=app.routes,
        separate_input_output_schemas=False,
    )
    components = spec["components"]
    schemas = components["schemas"]
    schemas["Problem"] = TypeAdapter(ProblemDocument).json_schema() | {"title": "Problem"}
    for replaced in ("HTTPValidationError", "ValidationError"):
        schemas.pop(replaced, None)
    components.setdefault("securitySchemes", {})["key"] = {"type": "http", "scheme": "bearer"}
    for operations in spec["paths"].values():
        for operation in operations.values():
            _move_body_to_components(operation, schemas)
            _describe_errors(operation)
    return spec


def _move_body_to_components(operation: dict[str, Any], schemas: dict[str, Any]) -> None:
    for media in operation.get("requestBody", {}).get("content", {}).values():
        if "properties" in (schema := dict(media["schema"])):
            for name, part in (schema.pop("$defs", {}) | {schema["title"]: schema}).items():
                schemas.setdefault(name, part)
            media["schema"] = {"$ref": _REFERENCE.format(model=schema["title"])}


def _describe_errors(operation: dict[str, Any]) -> None:
    statuses = {*operation.pop("x-errors", ()), HTTPStatus.SERVICE_UNAVAILABLE}
    if "x-roles" in operation:
        statuses |= {401, 403, 413}
    if any(parameter["in"] == "path" for parameter in operation.get("parameters", ())):
        statuses.add(404)
    if "requestBody" in operation:
        statuses |= {400, 422}
    if "422" in operation["responses"]:
        statuses.add(422)
    for status in sorted(statuses):
        operation["responses"][str(int(status))] = {
            "description": _ERRORS[status],
            "content": {MEDIA_TYPE: {"schema": {"$ref": _REFERENCE.format(model="Problem")}}},
        }
