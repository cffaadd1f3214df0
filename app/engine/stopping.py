"""When a test ends: at its length, at a precision, once a decision is safe, or on time."""

import math
from typing import Annotated, Literal

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer

from app.engine.item import MAX_DIMENSIONS
from app.engine.reporting import Scale
from app.errors import Invalid
from app.schema import Label, Schema

StopReason = Literal[
    "length", "precision", "classification", "pool_exhausted", "finished", "time_limit", "idle"
]

MAX_SECONDS = 366 * 86_400

_TargetError = Annotated[float, Field(ge=0.001, le=1000)]
_Seconds = Annotated[float, Field(gt=0, le=MAX_SECONDS)]


class Cut(Schema):
    at: float = Field(ge=-1e9, le=1e9)
    scale: Label | None = None
    """The reported scale that the cut is on. A bank of one dimension may leave it out to mean θ."""
    confidence: float = Field(default=0.95, ge=0.51, le=0.99999)
    """Stops once the examinee is this likely to be on the estimate's side of the cut."""


class Stopping(Schema):
    min_length: int = Field(default=1, ge=1)
    """With `se` or `cut`, a third of the length by default, and at most 10."""
    se: _TargetError | Annotated[list[_TargetError], Field(max_length=MAX_DIMENSIONS)] | None = None
    """Stops once every standard error is this small: one target for all dimensions, or one each."""
    cut: Cut | None = None
    time_limit_seconds: _Seconds | None = None
    idle_seconds: _Seconds = 86_400.0
    """A session expires after this long without an answer."""

    def resolved(self, length: int, dimensions: int, scales: list[Scale]) -> "Stopping":
        if self.min_length > length:
            raise Invalid(f"stopping.min_length ({self.min_length}) is above length ({length}).")
        if isinstance(self.se, list) and len(self.se) != dimensions:
            raise Invalid(
                f"stopping.se has {len(self.se)} targets, but the bank has {dimensions} dimensions."
            )
        names = [scale.name for scale in scales]
        if self.cut and self.cut.scale not in names and (self.cut.scale or dimensions > 1):
            raise Invalid(
                "stopping.cut.scale must name one of reporting.scales: "
                f"{', '.join(names) or 'the design has none'}."
            )
        if self.can_end_early:
            # After only an answer or two, it is the prior that would meet a goal.
            return self.with_defaults(min_length=min(math.ceil(length / 3), 10))
        return self.model_copy(update={"min_length": length})

    @model_serializer(mode="wrap")
    def _without_idle_minimum(self, dump: SerializerFunctionWrapHandler) -> dict[str, object]:
        """Or else adding `se` to a design that the service returned would never stop a test."""
        fields: dict[str, object] = dump(self)
        if not self.can_end_early:
            fields.pop("min_length", None)
        return fields

    @property
    def can_end_early(self) -> bool:
        return self.se is not None or self.cut is not None

    def deadline(self, last_activity: float, extra_time: float = 0) -> tuple[float, StopReason]:
        """When a session expires, and why. All times are seconds since it started."""
        idle = last_activity + self.idle_seconds + extra_time
        if self.time_limit_seconds is not None and self.time_limit_seconds + extra_time <= idle:
            return self.time_limit_seconds + extra_time, "time_limit"
        return idle, "idle"
