"""Scoring ended sessions again. Each rescore is a new record, and the original stays."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any

import numpy as np
from pydantic import Field
from sqlalchemy import Connection, func, select

from app import clock
from app.access.roles import OPERATOR, Caller
from app.audit.service import record
from app.banks.service import get_bank, load_bank
from app.db.bulk import write_rows
from app.db.database import Database
from app.db.tables import HAS_ENDED, rescores, sessions
from app.designs.stored import StoredTest, lock_rescores, open_test
from app.engine.cohort import NONE
from app.engine.estimation import Estimator, Priors, Responses
from app.errors import Conflict, Invalid
from app.schema import Label, Schema, example
from app.scoring.estimate import Estimate
from app.sessions.schemas import Result
from app.sessions.service import open_test_of, read_session
from app.sessions.session import Session, cohort_of, result_of

_SESSIONS_AT_ONCE = 500


class RescoreRequest(Schema):
    model_config = example(without=["q2"], reason="its key was wrong")

    bank_id: Label | None = None
    """Another version of the test's bank. The test's own by default."""
    without: list[Label] = Field(default_factory=list, max_length=10_000)
    """Ids of items whose answers are left out."""
    reason: Label | None = None


@dataclass(frozen=True)
class Rescore:
    """`result` is null if too few answers are left to report a score."""

    number: int
    bank_id: str
    without: list[str]
    reason: str | None
    answered: int
    estimate: Estimate
    result: Result | None
    created_at: datetime


@dataclass(frozen=True)
class Rescored:
    sessions: int


def rescore_session(
    database: Database, caller: Caller, session_id: str, request: RescoreRequest
) -> Rescore:
    test = open_test_of(database, session_id)
    rescorer = _Rescorer(database, test, request)
    with database.write() as connection:
        lock_rescores(connection, test.id)
        session = read_session(connection, caller, session_id)
        if session.status == "active":
            raise Conflict("The session is still active. Rescore it once it has ended.")
        [row] = rows = rescorer.rows(connection, [session])
        write_rows(connection, rescores, rows)
        record(connection, caller, "session.rescored", session_id, **vars(request))
    return _rescore(test, session, **row)


def rescore_test(
    database: Database, caller: Caller, test_id: str, request: RescoreRequest
) -> Rescored:
    """Every ended session, or none of them."""
    rescorer = _Rescorer(database, open_test(database, test_id), request)
    count = 0
    with database.write(long=True) as connection:
        lock_rescores(connection, test_id)
        for group in _ended_sessions(connection, test_id):
            write_rows(connection, rescores, rescorer.rows(connection, group))
            count += len(group)
        record(connection, caller, "test.rescored", test_id, sessions=count, **vars(request))
    return Rescored(count)


def list_rescores(database: Database, session_id: str) -> list[Rescore]:
    test = open_test_of(database, session_id)
    query = select(rescores).where(rescores.c.session_id == session_id).order_by(rescores.c.number)
    with database.read() as connection:
        session = read_session(connection, OPERATOR, session_id)
        return [_rescore(test, session, **row) for row in connection.execute(query).mappings()]


class _Rescorer:
    def __init__(self, database: Database, test: StoredTest, request: RescoreRequest) -> None:
        self._test, self._request = test, request
        self._bank_id = request.bank_id or test.bank_id
        if get_bank(database, self._bank_id).name != test.bank_name:
            raise Invalid(f"bank_id must be a version of the test's bank, {test.bank_name!r}.")
        own, bank = test.engine.bank, load_bank(database, self._bank_id)
        if bank.dimensions != own.dimensions:
            raise Invalid(
                f"That version has {bank.dimensions} dimensions, and the test's {own.dimensions}."
            )
        if unknown := [item for item in request.without if item not in test.engine.index]:
            raise Invalid.listing("without names items that the test does not have", unknown)
        self._estimator = Estimator(bank.parameters, test.engine.design.estimation)
        # Both are indexed like the test's pool, with a last entry for the positions not reached.
        self._counts = np.zeros(len(test.engine.pool) + 1, dtype=np.bool_)
        self._counts[: len(own)] = ~np.isin(own.ids, request.without)
        self._new_index = np.full(len(self._counts), NONE)
        for index, item in enumerate(own.items):
            new = bank.index.get(item.id)
            if new is not None and bank.items[new].categories == item.categories:
                self._new_index[index] = new

    def rows(self, connection: Connection, group: Sequence[Session]) -> list[dict[str, Any]]:
        cohort = cohort_of(group, self._test)
        scores = np.where(self._counts[cohort.items], cohort.scores, NONE)
        items = self._new_index[cohort.items]
        if (lost := np.unique(cohort.items[(scores != NONE) & (items == NONE)])).size:
            raise Invalid.listing(
                "That version lacks these answered items, or gives them other categories. List "
                "them in `without` to leave them out",
                [self._test.engine.bank.ids[index] for index in lost],
            )
        priors = Priors(cohort.prior_mean, cohort.prior_covariance)
        estimates = self._estimator.estimate(Responses(items, scores), priors)
        earlier = select(rescores.c.session_id, func.count()).group_by(rescores.c.session_id)
        earlier = earlier.where(rescores.c.session_id.in_([session.id for session in group]))
        counts = dict(connection.execute(earlier).all())
        shared = vars(self._request) | {"bank_id": self._bank_id, "created_at": clock.now()}
        return [
            {
                "session_id": session.id,
                "number": counts.get(session.id, 0) + 1,
                "answered": int((scores[row] != NONE).sum()),
                "theta": estimates.theta[row].tolist(),
                "covariance": estimates.covariance[row].tolist(),
                "estimator": str(estimates.estimator[row]),
                **shared,
            }
            for row, session in enumerate(group)
        ]


def _ended_sessions(connection: Connection, test_id: str) -> Iterator[list[Session]]:
    query = select(sessions).where(sessions.c.test_id == test_id, HAS_ENDED)
    for rows in connection.execute(
        query.execution_options(yield_per=_SESSIONS_AT_ONCE)
    ).partitions():
        yield [Session(*row) for row in rows]


def _rescore(test: StoredTest, session: Session, **row: Any) -> Rescore:
    estimate = Estimate.of(row["theta"], row["covariance"], row["estimator"])
    result = result_of(test.engine.design.reporting, session.status, row["answered"], estimate)
    kept = {field.name: row[field.name] for field in fields(Rescore) if field.name in row}
    return Rescore(estimate=estimate, result=result, **kept)
