"""The console has no access rules of its own: each page borrows those of an API operation."""

from typing import Any

from fastapi.routing import APIRoute

from app.access import routes as access
from app.access.roles import Caller
from app.audit import routes as audit
from app.banks import routes as banks
from app.designs import routes as designs
from app.jobs import routes as jobs
from app.pool import routes as pool
from app.reports import routes as reports
from app.sessions import routes as sessions

_RULES = {
    route.name: route.openapi_extra or {}
    for api in (access, audit, banks, designs, jobs, pool, reports, sessions)
    for route in api.router.routes
    if isinstance(route, APIRoute)
}


def like(operation: str) -> dict[str, Any]:
    """A page's `openapi_extra`: the roles and the body limit of that operation."""
    return _RULES[operation]


def may(caller: Caller, operation: str) -> bool:
    return caller.role in like(operation)["x-roles"]
