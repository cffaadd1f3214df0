from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from pydantic import Field, JsonValue

from app.db.paging import Paging
from app.engine.bank import MAX_ITEMS
from app.engine.estimation import Prior
from app.engine.reporting import ReportedScore
from app.engine.stopping import MAX_SECONDS, StopReason
from app.schema import Label, Schema, example
from app.scoring.estimate import Estimate

Status = Literal["active", "completed", "abandoned", "expired"]


class NewSession(Schema):
    model_config = example(test_id="test_0123456789abcdef", examinee_id="candidate-17")

    test_id: Label
    examinee_id: Label | None = None
    """Your own id for the person. With it, a retake avoids the items that they have seen."""
    prior: Prior | None = None
    """Replaces the test's prior, or just its mean, for this session."""
    exclude: list[Label] = Field(default_factory=list, max_length=MAX_ITEMS)
    """Ids of items that this examinee must not be shown."""
    extra_time_seconds: float = Field(default=0, ge=0, le=MAX_SECONDS)
    """Added to the test's time limit, and to the time it may stand idle."""


class Answer(Schema):
    model_config = example(item_id="q1", score=1)

    item_id: Label
    score: float = Field(json_schema_extra={"type": "integer", "minimum": 0})
    """Counts from 0, so 0 is wrong and 1 is right."""


class SessionQuery(Paging):
    test_id: Label | None = None
    examinee_id: Label | None = None
    status: Status | None = None


@dataclass(slots=True)
class WaitingItem:
    id: str
    position: int
    content: JsonValue


@dataclass(slots=True)
class Result:
    """`complete` is false if the test was cut short. `scores` follows the design's scales."""

    complete: bool
    scores: list[ReportedScore]


@dataclass(slots=True)
class Step:
    """Where a session stands.

    `result` is null until it ends, and stays null if there were too few answers to report a score.
    `estimate` is null only where the design hides interim estimates.
    """

    id: str
    status: Status
    item: WaitingItem | None
    estimate: Estimate | None
    result: Result | None
    stop_reason: StopReason | None
    expires_at: datetime | None


@dataclass(frozen=True)
class ShownItem:
    """One position of a test. `bent` names the rules that its pick had to bend.

    `field_test` is null for a delivery key until the session has ended.
    """

    position: int
    item_id: str
    field_test: bool | None
    served_at: datetime
    bent: list[str]
    score: int | None
    answered_at: datetime | None
    theta: list[float] | None
    se: list[float] | None
    estimator: str | None


@dataclass(slots=True)
class SessionDetail(Step):
    """`unanswered` is the last item shown, if it has no answer."""

    test_id: str
    examinee_id: str | None
    window: int
    started_at: datetime
    ended_at: datetime | None
    responses: list[ShownItem]
    unanswered: ShownItem | None


@dataclass(frozen=True)
class SessionSummary:
    id: str
    test_id: str
    examinee_id: str | None
    status: Status
    stop_reason: StopReason | None
    started_at: datetime
    ended_at: datetime | None
