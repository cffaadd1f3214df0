"""The one source of the time."""

from datetime import UTC, datetime


def now() -> datetime:
    return datetime.now(UTC)
