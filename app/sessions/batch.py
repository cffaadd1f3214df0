"""One test's waiting commands, carried out together while its lock is held.

That makes the backstop exact and the updates of K serial, with any number of workers.
"""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import numpy as np
from sqlalchemy import Connection

from app import ids
from app.access.service import refusal
from app.db.bulk import Write
from app.db.tables import sessions, steps
from app.engine.arrays import Floats
from app.engine.bends import bent_rules
from app.engine.cohort import NONE, Cohort
from app.engine.exposure import Exposure
from app.errors import Problem
from app.sessions.admission import Admission
from app.sessions.commands import Command, Finish, Start
from app.sessions.live_test import LiveTest
from app.sessions.session import Session, cohort_of, items_shown

_SESSION_CHANGES = tuple(sessions.c.keys()[sessions.c.keys().index("status") :])
_ANSWER_COLUMNS = ("score", "answered_at", "theta", "se", "estimator")
_NO_ANSWER = dict.fromkeys(_ANSWER_COLUMNS)


class Batch:
    def __init__(
        self,
        connection: Connection,
        live: LiveTest,
        commands: Sequence[Command],
        found: dict[str, Session],
        now: datetime,
    ) -> None:
        """`found` holds the stored sessions that the commands name."""
        self._connection, self._live, self._test, self._now = connection, live, live.engine, now
        self._commands = commands
        starts = [command for command in commands if isinstance(command, Start)]
        self._admission = Admission(connection, live, starts, now)
        self._sessions = found
        self._changed: dict[str, Session] = {}
        self._steps: list[dict[str, Any]] = []
        self.writes: list[Write] = []
        """What `run` leaves to be stored."""

    def run(self) -> list[Session | Problem]:
        """For each command, its session as it now stands, or why it was refused."""
        outcomes: list[Session | Problem] = []
        for command in self._commands:
            try:
                outcomes.append(self._apply(command))
            except Problem as problem:
                outcomes.append(problem)
        if not self._changed:
            return outcomes

        changed, writes = list(self._changed.values()), self.writes
        for window in {session.window_number for session in changed}:
            ledger = self._live.ledger(self._connection, window)
            self._advance([s for s in changed if s.window_number == window], ledger.exposure)
            writes += ledger.changes(self._live.revision)
        writes.append(Write(sessions, [vars(session) for session in changed], _SESSION_CHANGES))
        writes.append(Write(steps, self._steps, _ANSWER_COLUMNS))
        return outcomes

    def _apply(self, command: Command) -> Session:
        if command.caller.key_id in self._live.revoked_keys:
            raise refusal()
        if isinstance(command, Start):
            session = self._admission.admit(command)
            if not session.items:
                self._changed[session.id] = session
            return self._sessions.setdefault(session.id, session)

        found = self._sessions.get(command.session_id)
        if found is None or not found.is_visible_to(command.caller):
            raise ids.unknown("session", command.session_id)
        if found.status == "active" and found.expires_at <= self._now:
            found.expire(self._test)
            self._changed[found.id] = found
        if isinstance(command, Finish):
            if found.status == "active":
                found.end("finished", self._now)
                self._changed[found.id] = found
        elif found.accept(command.scores, self._test):
            self._changed[found.id] = found
        return found

    def _advance(self, changed: list[Session], exposure: Exposure) -> None:
        """Score the new answers, end the sessions that are over, and serve the others."""
        moving = [session for session in changed if len(session.scores) == len(session.items)]
        cohort = cohort_of(moving, self._live.stored)
        if moving:
            self._score(moving, cohort, exposure)
        self._count_ended([session for session in changed if session.ended_at], exposure)
        if rows := [row for row, session in enumerate(moving) if not session.ended_at]:
            going_on = [moving[row] for row in rows]
            self._serve(going_on, cohort if len(rows) == len(moving) else cohort[rows], exposure)
            self._count_ended([session for session in going_on if session.ended_at], exposure)

    def _score(self, moving: list[Session], cohort: Cohort, exposure: Exposure) -> None:
        self._test.estimate(cohort)
        reasons = self._test.stop_reasons(cohort, exposure)
        columns = (_rounded(cohort.theta), _rounded(cohort.covariance), cohort.estimator, reasons)
        for session, theta, covariance, estimator, reason in zip(
            moving, *(column.tolist() for column in columns), strict=True
        ):
            session.theta, session.covariance, session.estimator = theta, covariance, estimator
            if session.scores:
                answer = (session.scores[-1], self._now, theta, session.estimate.se, estimator)
                self._record_step(session, None, dict(zip(_ANSWER_COLUMNS, answer, strict=True)))
            if reason:
                session.end(reason, self._now)

    def _serve(self, going_on: list[Session], cohort: Cohort, exposure: Exposure) -> None:
        picks = self._test.serve(cohort, exposure)
        for session, item, cost, plan in zip(
            going_on, picks.items.tolist(), picks.costs.tolist(), cohort.plans, strict=True
        ):
            session.plan = plan
            if item == NONE:
                session.end("pool_exhausted", self._now)
            else:
                session.show(item, self._now, self._test)
                self._record_step(session, bent_rules(cost) or None, _NO_ANSWER)

    def _count_ended(self, ended: list[Session], exposure: Exposure) -> None:
        if ended:
            plans = [session.plan for session in ended]
            for order, session in enumerate(ended, start=exposure.sessions_ended + 1):
                session.end_order, session.plan = order, None
            self._test.end(items_shown(ended, self._test), plans, exposure)

    def _record_step(
        self, session: Session, bent: tuple[str, ...] | None, answer: dict[str, Any]
    ) -> None:
        """The row for the session's last item. If it exists, only the answer is written."""
        self._steps.append(
            {
                "test_id": session.test_id,
                "session_number": session.number,
                "position": len(session.items),
                "item_id": self._test.pool[session.items[-1]].id,
                "served_at": session.updated_at,
                "bent": bent,
                **answer,
            }
        )


def _rounded(values: Floats) -> Floats:
    """Drops round-off, which can depend on who else was in the batch. Tiny variances stay."""
    return np.where((values > 1e-13) & (values < 1e-8), values, values.round(10))
