"""Starting sessions: repeated requests, exclusions, and what each examinee has seen before."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import Connection, select

from app import ids
from app.access.service import digest
from app.db.tables import banks, sessions, steps, tests
from app.errors import Conflict, Invalid
from app.sessions.commands import Start
from app.sessions.live_test import LiveTest
from app.sessions.session import Session


class Admission:
    """Reads what a batch's starts need in one go, then admits them one by one."""

    def __init__(
        self, connection: Connection, live: LiveTest, starts: Sequence[Start], now: datetime
    ) -> None:
        self._connection, self._live, self._now = connection, live, now
        self._by_digest: dict[str | None, Session] = {}
        if digests := [_digest(start) for start in starts if start.idempotency_key]:
            earlier = select(sessions).where(sessions.c.idempotency_digest.in_(digests))
            for row in connection.execute(earlier):
                self._by_digest[row.idempotency_digest] = Session(*row)
        examinees = {start.request.examinee_id for start in starts} - {None}
        self._seen = self._read_seen(examinees) if examinees else {}

    def admit(self, start: Start) -> Session:
        """A new session, which has no item yet, or the one that the same request made before."""
        session = self._draft(start)
        if earlier := self._by_digest.get(session.idempotency_digest):
            if _request_of(earlier) != _request_of(session):
                raise Conflict(
                    "This Idempotency-Key was used for a different request. Use a new one."
                )
            return earlier
        self._check_deliverable(session)
        ledger = self._live.ledger(self._connection, session.window_number)
        ledger.exposure.sessions_started += 1
        session.number = ledger.sessions_before + ledger.exposure.sessions_started
        if session.idempotency_digest:
            self._by_digest[session.idempotency_digest] = session
        return session

    def _draft(self, start: Start) -> Session:
        request, test = start.request, self._live.engine
        if unknown := [item for item in request.exclude if item not in test.index]:
            raise Invalid.listing("exclude names items that the test does not have", unknown)
        default = test.design.estimation.prior
        return Session(
            id=ids.new_session_id(request.test_id),
            test_id=request.test_id,
            number=0,
            window_number=self._live.window_number,
            key_id=start.caller.key_id,
            examinee_id=request.examinee_id,
            idempotency_digest=_digest(start),
            prior=request.prior.filled_from(default).model_dump() if request.prior else None,
            excluded=sorted({test.index[item] for item in request.exclude}) or None,
            seen=self._seen.get(request.examinee_id),
            extra_time_seconds=request.extra_time_seconds,
            started_at=self._now,
            status="active",
            stop_reason=None,
            items=[],
            scores=[],
            plan=None,
            theta=[],
            covariance=[],
            estimator="",
            updated_at=self._now,
            expires_at=self._now,
        )

    def _check_deliverable(self, session: Session) -> None:
        live = self._live
        if live.closed_at:
            raise Conflict("The test is closed. An admin can reopen it by opening a new window.")
        if not live.is_deliverable:
            raise Conflict(
                "So many items have been withdrawn that the test's design cannot be met. An admin "
                "must reinstate some, or make a new test."
            )
        if session.excluded:
            barred = live.withdrawn.copy()
            barred[session.excluded] = True
            if not live.engine.can_deliver(barred):
                raise Invalid(
                    f"Without the {len(session.excluded)} excluded items, the test's design "
                    "cannot be met. Exclude fewer."
                )

    def _read_seen(self, examinees: set[str | None]) -> dict[str | None, list[list[int]]]:
        """Each one's earlier sessions on any version of this bank, oldest first, as indexes."""
        if not self._live.engine.design.avoid_repeats:
            return {}
        shown = (
            select(sessions.c.examinee_id, sessions.c.id, steps.c.item_id)
            .join_from(sessions, steps)
            .join(tests, tests.c.id == sessions.c.test_id)
            .join(banks)
            .where(sessions.c.examinee_id.in_(examinees))
            .where(banks.c.name == self._live.stored.bank_name)
            .order_by(sessions.c.started_at)
        )
        index = self._live.engine.index
        seen: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        for examinee, session_id, item_id in self._connection.execute(shown):
            if item_id in index:
                seen[examinee][session_id].append(index[item_id])
        return {examinee: list(earlier.values()) for examinee, earlier in seen.items()}


def _digest(start: Start) -> str | None:
    """Each API key has its own idempotency keys. They are hashed, as they may name a person."""
    return start.idempotency_key and digest(f"{start.caller.key_id} {start.idempotency_key}")


def _request_of(session: Session) -> tuple[object, ...]:
    asked = (session.prior, session.excluded, session.extra_time_seconds)
    return session.test_id, session.examinee_id, *asked
