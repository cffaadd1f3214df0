"""A test's results and responses as CSV. Each is one query, and so one moment, read in parts."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any, Literal

import numpy as np
from sqlalchemy import Row, Select, Subquery, func, select

from app.db.database import Database
from app.db.tables import exposure_windows, rescores, sessions, steps
from app.designs.stored import StoredTest, open_test
from app.engine.reporting import Reporting
from app.reports.choice import Period, WindowNumber, in_window, latest_window
from app.reports.counts import steps_of
from app.sessions.schemas import Status
from app.sessions.session import count_answers, is_reportable
from app.spreadsheet import csv_text

_ROWS_AT_ONCE = 2000

_Row = Row[*tuple[Any, ...]]


class ExportQuery(Period):
    window: WindowNumber | Literal["all"] = "all"
    status: Status | None = None


class ResultsQuery(ExportQuery):
    scores: Literal["original", "latest"] = "original"
    """`latest` gives each session's last rescore, if it has one."""


def most_sessions(database: Database, test_id: str, query: ExportQuery) -> int:
    """A quick bound on how many the export covers. It refuses an unknown test or window."""
    open_test(database, test_id)
    started = select(func.sum(exposure_windows.c.sessions_started))
    with database.read() as connection:
        latest_window(connection, test_id, query.window)
        count: int = connection.scalars(started.where(exposure_windows.c.test_id == test_id)).one()
    return min(count, query.latest or count)


def most_responses(database: Database, test_id: str, query: ExportQuery) -> int:
    return most_sessions(database, test_id, query) * open_test(database, test_id).engine.positions


def results_csv(database: Database, test_id: str, query: ResultsQuery) -> Iterator[str]:
    """A row for each session. From `theta_1` on it is blank unless there is a score to report."""
    test = open_test(database, test_id)
    dimensions = range(1, test.engine.bank.dimensions + 1)
    header = ["session_id", "examinee_id", "window", "status", "stop_reason", "started_at"]
    header += ["ended_at", "bank_id", "rescore", "answered", "reportable"]
    header += [f"{name}_{k}" for name in ("theta", "se") for k in dimensions] + ["estimator"]
    for scale in test.engine.design.reporting.scales:
        header += [f"{name}:{scale.name}" for name in ("score", "se", "level")]

    chosen = _chosen(test_id, query)
    earlier = rescores.alias()
    last = select(func.max(earlier.c.number)).where(earlier.c.session_id == chosen.c.id)
    is_wanted = rescores.c.number == (last.scalar_subquery() if query.scores == "latest" else 0)
    statement = (
        select(*chosen.c["id", "examinee_id", "window_number", "status", "stop_reason"])
        .add_columns(
            *chosen.c["started_at", "ended_at", "scores"], chosen.c["items"].label("shown")
        )
        .add_columns(rescores.c.number.label("rescore"), *rescores.c["bank_id", "answered"])
        .add_columns(*(_rescored(chosen, name) for name in ("theta", "covariance", "estimator")))
        .outerjoin_from(chosen, rescores, (rescores.c.session_id == chosen.c.id) & is_wanted)
        .order_by(chosen.c.number)
    )
    rows = (row for part in _parts(database, statement) for row in _results(test, part))
    return csv_text(header, rows)


def responses_csv(database: Database, test_id: str, query: ExportQuery) -> Iterator[str]:
    """A row for each answer.

    It names no examinee: readers of long files would take that column to say whose answers
    belong together, and merge a retake with the first attempt.
    """
    scored = open_test(database, test_id).engine.bank.index
    header = ["session_id", "position", "item_id", "score", "field_test", "served_at"]
    header += ["answered_at", "seconds", "bent"]
    chosen = _chosen(test_id, query)
    statement = (
        select(chosen.c.id, *steps.c["position", "item_id", "score", "served_at", "answered_at"])
        .add_columns(steps.c.bent)
        .join_from(chosen, steps, steps_of(chosen))
        .where(steps.c.score.is_not(None))
        .order_by(chosen.c.number, steps.c.position)
    )
    rows = (
        (
            *(session_id, position, item_id, score, item_id not in scored),
            *(_time(served_at), _time(answered_at), (answered_at - served_at).total_seconds()),
            bent and " ".join(bent),
        )
        for part in _parts(database, statement)
        for session_id, position, item_id, score, served_at, answered_at, bent in part
    )
    return csv_text(header, rows)


def _chosen(test_id: str, query: ExportQuery) -> Subquery:
    status = [sessions.c.status == query.status] if query.status else []
    return query.sessions([test_id], *in_window(query.window), *status)


def _rescored(chosen: Subquery, name: str) -> Any:
    return func.coalesce(rescores.c[name], chosen.c[name]).label(name)


def _parts(database: Database, statement: Select[*tuple[Any, ...]]) -> Iterator[Sequence[_Row]]:
    in_parts = statement.execution_options(yield_per=_ROWS_AT_ONCE)
    with database.read() as connection, connection.execute(in_parts) as result:
        yield from result.partitions()


def _results(test: StoredTest, rows: Sequence[_Row]) -> Iterator[list[object]]:
    reporting = test.engine.design.reporting
    for row, scores in zip(rows, _score_cells(reporting, rows), strict=True):
        answered = row.answered
        if not row.rescore:
            answered = count_answers(row.shown, row.scores, test.engine)
        reportable = is_reportable(reporting, row.status, answered)
        yield [
            *(row.id, row.examinee_id, row.window_number, row.status, row.stop_reason),
            *(_time(row.started_at), row.ended_at and _time(row.ended_at)),
            *(row.bank_id or test.bank_id, row.rescore, answered, reportable),
            *(scores if reportable else [None] * len(scores)),
        ]


def _score_cells(reporting: Reporting, rows: Sequence[_Row]) -> list[list[object]]:
    theta = np.array([row.theta for row in rows])
    covariance = np.array([row.covariance for row in rows])
    se = np.sqrt(np.diagonal(covariance, axis1=1, axis2=2))
    cells: list[list[object]] = [
        [*row.theta, *errors, row.estimator] for row, errors in zip(rows, se.tolist(), strict=True)
    ]
    for scale in reporting.scales:
        for line, score in zip(cells, scale.report(theta, covariance), strict=True):
            line += (score.value, score.se, score.level)
    return cells


def _time(moment: datetime) -> str:
    """With a space, since R's as.POSIXct drops whatever follows a T."""
    return moment.astimezone(UTC).isoformat(" ", "microseconds")
