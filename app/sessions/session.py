"""A session's row, and the rules that concern it alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np

from app.access.roles import Caller, Role
from app.designs.stored import StoredTest
from app.engine.adaptive_test import AdaptiveTest
from app.engine.arrays import Ints
from app.engine.cohort import NONE, Cohort, History
from app.engine.reporting import Reporting
from app.engine.stopping import StopReason
from app.errors import Conflict, Invalid
from app.scoring.estimate import Estimate, score_refusal
from app.sessions.schemas import Result, Status, Step, WaitingItem

STATUS_AFTER: dict[StopReason, Status] = {
    "length": "completed",
    "precision": "completed",
    "classification": "completed",
    "pool_exhausted": "abandoned",
    "finished": "abandoned",
    "time_limit": "expired",
    "idle": "expired",
}


@dataclass
class Session:
    """The columns of `sessions`, in their order."""

    id: str
    test_id: str
    number: int
    window_number: int
    key_id: str | None
    examinee_id: str | None
    idempotency_digest: str | None
    prior: dict[str, list[float] | list[list[float]]] | None
    excluded: list[int] | None
    seen: list[list[int]] | None
    extra_time_seconds: float
    started_at: datetime
    status: Status
    stop_reason: StopReason | None
    items: list[int]
    scores: list[int]
    plan: list[int] | None
    theta: list[float]
    covariance: list[list[float]]
    estimator: str
    updated_at: datetime
    expires_at: datetime
    ended_at: datetime | None = None
    end_order: int | None = None

    @property
    def estimate(self) -> Estimate:
        return Estimate.of(self.theta, self.covariance, self.estimator)

    def is_visible_to(self, caller: Caller) -> bool:
        return caller.role != Role.DELIVERY or caller.key_id == self.key_id

    def accept(self, scores: Mapping[str, float], test: AdaptiveTest) -> bool:
        """Takes the waiting item's score, if all the others are as stored. False if none is new."""
        stored = dict(zip(self.items, self.scores, strict=False))
        new = None
        for item_id, score in scores.items():
            index = test.index.get(item_id, NONE)
            if stored.get(index) == score:
                continue
            if index not in self.items:
                raise Conflict(
                    f"Item {item_id!r} was not served in this session. Ask for the next item "
                    "again, and answer that."
                )
            if refusal := score_refusal(item_id, test.pool[index].categories, score):
                raise Invalid(f"Nothing was stored: {refusal}.")
            if index in stored:
                raise Conflict(
                    f"Item {item_id!r} already has the score {stored[index]}, "
                    "and an answer cannot be changed."
                )
            new = int(score)
        if new is None:
            return False
        if self.status != "active":
            raise Conflict(
                f"The session is {self.status} ({self.stop_reason}), and takes no more answers."
            )
        self.scores.append(new)
        return True

    def show(self, item: int, now: datetime, test: AdaptiveTest) -> None:
        self.items.append(item)
        self.updated_at = now
        self.expires_at = self.started_at + timedelta(seconds=self._deadline(test)[0])

    def end(self, reason: StopReason, now: datetime) -> None:
        self.status, self.stop_reason, self.ended_at = STATUS_AFTER[reason], reason, now

    def expire(self, test: AdaptiveTest) -> None:
        self.end(self._deadline(test)[1], self.expires_at)

    def result(self, test: AdaptiveTest) -> Result | None:
        if self.status == "active":
            return None
        answered = count_answers(self.items, self.scores, test)
        return result_of(test.design.reporting, self.status, answered, self.estimate)

    def step(self, test: AdaptiveTest, caller: Caller) -> Step:
        waiting = None
        if self.status == "active":
            item = test.pool[self.items[-1]]
            waiting = WaitingItem(item.id, len(self.items), item.content)
        result = self.result(test)
        estimate = self.estimate if result or not hides_interim(test, caller) else None
        expires_at = self.expires_at if waiting else None
        return Step(self.id, self.status, waiting, estimate, result, self.stop_reason, expires_at)

    def _deadline(self, test: AdaptiveTest) -> tuple[float, StopReason]:
        last_activity = (self.updated_at - self.started_at).total_seconds()
        return test.design.stopping.deadline(last_activity, self.extra_time_seconds)


def count_answers(items: list[int], scores: list[int], test: AdaptiveTest) -> int:
    """Those that count toward the score, which leaves out the field test's."""
    return sum(item < len(test.bank) for item in items[: len(scores)])


def is_reportable(reporting: Reporting, status: Status, answered: int) -> bool:
    return status != "active" and answered >= reporting.min_answers


def result_of(
    reporting: Reporting, status: Status, answered: int, estimate: Estimate
) -> Result | None:
    if not is_reportable(reporting, status, answered):
        return None
    theta, covariance = np.array([estimate.theta]), np.array([estimate.covariance])
    scores = [scale.report(theta, covariance)[0] for scale in reporting.scales]
    return Result(complete=status == "completed", scores=scores)


def hides_interim(test: AdaptiveTest, caller: Caller) -> bool:
    return caller.role == Role.DELIVERY and test.design.reporting.hide_interim


def cohort_of(sessions: Sequence[Session], test: StoredTest) -> Cohort:
    seeds = np.array([test.seed_of(session.number) for session in sessions], dtype=np.uint64)
    cohort = test.engine.enrol(seeds)
    for row, session in enumerate(sessions):
        cohort.items[row, : len(session.items)] = session.items
        cohort.scores[row, : len(session.scores)] = session.scores
        cohort.plans[row] = session.plan
        if session.prior:
            cohort.prior_mean[row] = session.prior["mean"]
            cohort.prior_covariance[row] = session.prior["covariance"]
        if session.excluded or session.seen:
            cohort.histories[row] = History(session.excluded or [], session.seen or [])
    cohort.is_field_test[:] = cohort.items >= len(test.engine.bank)
    return cohort


def items_shown(sessions: Sequence[Session], test: AdaptiveTest) -> Ints:
    return np.array([s.items + [NONE] * (test.positions - len(s.items)) for s in sessions])
