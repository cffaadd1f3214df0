from typing import Annotated

from fastapi import Query, Response

from app.access.roles import Role
from app.reports import exposure
from app.reports.schemas import ExposureQuery, ExposureReport
from app.web.replies import CSV, csv_reply, json_reply
from app.web.routing import Db, allow, api_router

router = api_router("reports")

_READERS = allow(Role.PSYCHOMETRICIAN)


@router.get(
    "/tests/{test_id}/exposure",
    response_model=ExposureReport,
    responses=CSV,
    openapi_extra=_READERS,
)
def get_exposure(test_id: str, query: Annotated[ExposureQuery, Query()], database: Db) -> Response:
    report = exposure.exposure_report(database, test_id, query)
    if query.format == "csv":
        return csv_reply(exposure.as_csv(report, query.table), f"{test_id}-exposure")
    return json_reply(report)
