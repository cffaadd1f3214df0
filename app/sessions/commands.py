"""What can be asked of delivery. Each is safe to repeat, and gets the session's present Step."""

from collections.abc import Mapping
from dataclasses import dataclass

from app.access.roles import Caller
from app.sessions.schemas import Answer, NewSession


@dataclass(frozen=True, slots=True)
class Start:
    caller: Caller
    request: NewSession
    idempotency_key: str | None = None


@dataclass(frozen=True, slots=True)
class Advance:
    """With no answer it only looks, though looking at an overdue session expires it."""

    caller: Caller
    session_id: str
    answer: Answer | None = None

    @property
    def scores(self) -> Mapping[str, float]:
        return {self.answer.item_id: self.answer.score} if self.answer else {}


@dataclass(frozen=True, slots=True)
class Restate:
    """An Advance whose answer comes among earlier ones, which must agree with what is stored."""

    caller: Caller
    session_id: str
    scores: Mapping[str, float]  # by item id


@dataclass(frozen=True, slots=True)
class Finish:
    caller: Caller
    session_id: str


Command = Start | Advance | Restate | Finish
