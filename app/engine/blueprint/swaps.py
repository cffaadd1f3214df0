"""The cheap way to change a plan: one item in and one out, with no quota any the worse.

A swap never adds or drops a passage or an all-or-none set; only the solver does.
"""

from dataclasses import dataclass

import numpy as np

from app.engine.arrays import Ints
from app.engine.blueprint.outlook import Outlook
from app.engine.blueprint.rows import first_of_each_kind


@dataclass(frozen=True)
class Choice:
    item: int
    rest: list[int]
    """The part of the plan that is still to be served, with the item."""
    falls_short: bool
    """Whether the plan breaks a rule, because no test can meet them all any more."""
    passed_over: Ints
    """Items that would have been better, but that no swap lets into the plan."""


def best_by_swap(outlook: Outlook, rest: list[int]) -> Choice:
    """The best next item that is in the plan, or that one swap lets in with no added penalty."""
    may_go_next, candidate = outlook.may_go_next(rest), outlook.allowed.copy()
    candidate[rest] = True
    items = np.flatnonzero(candidate & may_go_next)
    items = items[np.lexsort((-outlook.merit[items], outlook.tier[items]))]
    swaps, penalty, refused = _Swaps(outlook, rest), outlook.penalty, set()
    for place, item in enumerate(map(int, items)):
        if item not in rest:
            if (kind := outlook.blueprint.rows.kind[item]) in refused:
                continue
            room = [out for out in swaps.making_room(item, rest) if penalty[out] >= penalty[item]]
            if outlook.is_paced:
                room = [out for out in room if may_go_next[out] or penalty[out] > penalty[item]]
            if not room:
                refused.add(kind)
                continue
            # Replacing an item that could go next too keeps the plan's pace.
            rest = _swapped(rest, room[(outlook.weight[room] + may_go_next[room]).argmax()], item)
        is_met = swaps.meets_quotas or outlook.blueprint.is_met_by(outlook.served + rest)
        return Choice(item, rest, not (is_met and outlook.in_sequence[rest].all()), items[:place])
    raise AssertionError("Some item of a plan can always go next.")


def mended(outlook: Outlook, rest: list[int]) -> list[int]:
    """With barred and penalised items swapped for better ones, where that is possible."""
    penalty = outlook.penalty
    unwanted = sorted((item for item in rest if penalty[item]), key=penalty.item, reverse=True)
    if not unwanted:
        return rest
    spare = outlook.allowed & (penalty < penalty[unwanted[0]])
    spare[rest] = False
    items = first_of_each_kind(spare, outlook.blueprint.rows.kind, outlook.weight, len(unwanted))
    swaps = _Swaps(outlook, rest)
    for item in items[outlook.weight[items].argsort(kind="stable")].tolist():
        room = swaps.making_room(item, unwanted)
        if room and penalty[room[0]] > penalty[item]:
            unwanted.remove(room[0])
            rest = _swapped(rest, room[0], item)
            if not unwanted:
                break
            swaps = _Swaps(outlook, rest)
    return rest


class _Swaps:
    def __init__(self, outlook: Outlook, rest: list[int]) -> None:
        rows = outlook.blueprint.rows
        counts = rows.counts(outlook.served + rest)
        self.meets_quotas = not rows.misses(counts).any()
        full = (counts >= rows.upper) | (rows.optional & (counts == 0))
        bare = frozenset(np.flatnonzero(counts <= rows.lower).tolist())
        self._full = frozenset(np.flatnonzero(full).tolist())
        self._quotas_of = rows.quotas_of
        self._needed_for = {item: rows.quotas_of[item] & bare for item in rest}

    def making_room(self, entering: int, leaving: list[int]) -> list[int]:
        """Those of `leaving` whose place this item could take."""
        quotas = self._quotas_of[entering]
        overfilled = quotas & self._full
        return [
            item
            for item in leaving
            if self._needed_for[item] <= quotas and overfilled <= self._quotas_of[item]
        ]


def _swapped(rest: list[int], leaving: int, entering: int) -> list[int]:
    return [entering if item == leaving else item for item in rest]
