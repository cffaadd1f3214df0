"""What can be asked of delivery. Each is safe to repeat, and gets the session's present Step."""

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


@dataclass(frozen=True, slots=True)
class Finish:
    caller: Caller
    session_id: str


Command = Start | Advance | Finish
