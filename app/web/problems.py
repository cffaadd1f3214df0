"""Every error leaves as an RFC 9457 problem document."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from http import HTTPStatus

import orjson
import structlog
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from app.db.database import OUTAGES
from app.errors import Invalid, Problem, Unavailable, validation_causes

MEDIA_TYPE = "application/problem+json"

_HEADERS: dict[int, dict[str, str]] = {
    HTTPStatus.UNAUTHORIZED: {"WWW-Authenticate": "Bearer"},
    HTTPStatus.SERVICE_UNAVAILABLE: {"Retry-After": "1"},
}

log = structlog.get_logger()


@dataclass(frozen=True)
class ProblemDocument:
    """`detail` names the cause and the remedy. `errors` lists every cause, if there are several."""

    type: str
    title: str
    status: int
    detail: str
    errors: list[str] = field(default_factory=list)


def explain(error: Exception) -> tuple[ProblemDocument, Mapping[str, str]]:
    """What to tell the caller about any error, and the headers that go with it."""
    if isinstance(error, RequestValidationError):
        error = _invalid_request(error)
    elif isinstance(error, OUTAGES):
        log.error("database_unavailable", error=str(getattr(error, "orig", error)))
        error = Unavailable("The database is not answering. Send the same request again shortly.")

    if isinstance(error, Problem):
        status, detail, causes = error.status, error.detail, error.causes
    elif isinstance(error, HTTPException):
        status, detail, causes = HTTPStatus(error.status_code), error.detail, []
        if detail == status.phrase:
            detail = f"{status.phrase}: /docs lists the routes and their methods."
    else:
        status, detail, causes = HTTPStatus.INTERNAL_SERVER_ERROR, "The service's log has it.", []
    headers = getattr(error, "headers", None) or _HEADERS.get(status, {})
    shown = ProblemDocument("about:blank", status.phrase, status, _encodable(detail))
    shown.errors.extend(map(_encodable, causes))
    return shown, headers


def install(app: FastAPI) -> None:
    for kind in (Problem, RequestValidationError, HTTPException, *OUTAGES, Exception):
        app.add_exception_handler(kind, _respond)


async def _respond(_request: Request, error: Exception) -> Response:
    document, headers = explain(error)
    return Response(orjson.dumps(document), document.status, headers, MEDIA_TYPE)


def _invalid_request(error: RequestValidationError) -> Problem:
    errors = error.errors()
    if errors[0]["type"] == "json_invalid":
        reason, character = errors[0]["ctx"]["error"], errors[0]["loc"][-1]
        return Invalid(f"The body is not valid JSON: {reason} at character {character}.")
    if isinstance(error.body, bytes):
        return Invalid("Send the body as JSON, with the header Content-Type: application/json.")
    named = [{**each, "loc": each["loc"][1:] or each["loc"]} for each in errors]
    return Invalid.listing("The request was refused", validation_causes(named))


def _encodable(text: str) -> str:
    """Messages quote their input, which may be broken Unicode."""
    return text.encode(errors="replace").decode()
