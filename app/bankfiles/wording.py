"""Pieces of notes and refusals, which stay short however large the file is."""

from collections.abc import Collection
from itertools import islice

from app.errors import Invalid

_NAMED = 20
_QUOTED_CHARACTERS = 60

Fault = tuple[int, str]
"""A line of the file, and what is wrong with it."""


def quoted(text: str) -> str:
    return repr(text if len(text) <= _QUOTED_CHARACTERS else f"{text[:_QUOTED_CHARACTERS]}…")


def listed(things: Collection[object]) -> str:
    shown = ", ".join(quoted(x) if isinstance(x, str) else str(x) for x in islice(things, _NAMED))
    return f"{shown} and {len(things) - _NAMED:,} more" if len(things) > _NAMED else shown


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def on_lines(lines: Collection[int]) -> str:
    return f"line{'' if len(lines) == 1 else 's'} {listed(lines)}"


def refuse(headline: str, faults: list[Fault]) -> None:
    if faults:
        in_order = sorted(faults, key=lambda fault: fault[0])
        raise Invalid.listing(headline, [f"line {line}: {cause}" for line, cause in in_order])
