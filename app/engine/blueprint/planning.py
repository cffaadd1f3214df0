"""One examinee's next item under a blueprint, by the shadow-test method.

The examinee always holds a plan: a whole test that includes what has been served and meets the
rules. An item is served only from a plan, so the test can always be finished.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from app.engine import bends
from app.engine.arrays import Bools, Floats, Ints
from app.engine.blueprint.blueprint import Blueprint
from app.engine.blueprint.completion import Completion
from app.engine.blueprint.quotas import NO_PASSAGE
from app.engine.blueprint.solver import Effort
from app.engine.blueprint.swaps import Swaps
from app.engine.cohort import NONE

_WHEN_NEEDED = Effort(linear_solves=100, nodes=200, seconds=2)
_IF_EASY = Effort(linear_solves=40, nodes=0, seconds=2)

# An item's weight in a plan is up to 1 for poor merit, plus this for each unit of penalty.
_PENALTY_WEIGHT = 10
_BACKSTOP_PENALTY = bends.BACKSTOP // bends.ELIGIBILITY
_MAX_PENALTY = 1000 * _BACKSTOP_PENALTY
# The solver may settle for any plan that does not pass the backstop more than it must.
_GAP = _PENALTY_WEIGHT * _BACKSTOP_PENALTY / 2


@dataclass(frozen=True)
class Choice:
    item: int
    rest: list[int]
    """The part of the plan that is still to be served, with the item."""
    falls_short: bool
    """Whether the plan breaks a rule, because no test can meet them all any more."""
    passed_over: Ints
    """Items that would have been better, but that no swap lets into the plan."""


class Step:
    def __init__(
        self,
        blueprint: Blueprint,
        served: list[int],
        plan: list[int] | None,
        cost: Ints,
        merit: Floats,
        min_length: int,
    ) -> None:
        self._blueprint, self._served, self._merit = blueprint, served, merit
        self._rows, self._quotas = rows, quotas = blueprint.rows, blueprint.quotas
        self._held = [item for item in plan or blueprint.first_plan or () if item not in served]
        self._usable = (cost < bends.BARRED) & ~quotas.excluded
        self._count = min(blueprint.length - len(served), int(self._usable.sum()))
        self._inside_passage = blueprint.is_inside_passage(served, plan)
        self._in_sequence = self._still_in_sequence()
        counts = rows.counts(served)
        self._allowed = (
            self._usable & self._in_sequence & (rows.adding_to(counts >= rows.upper, counts) == 0)
        )
        # Strata change with the position, but an item's other costs will still be there later.
        self._penalty, strata = np.divmod(cost, bends.ELIGIBILITY)
        self._tier = strata + (np.minimum(self._penalty, 1 << 36) << 24)
        shortfall = rows.shortfall(counts)
        self._hurried = min_length < blueprint.length and (
            shortfall.sum() >= max(min_length - len(served), 1)
        )
        if self._hurried:
            self._tier -= rows.adding_to(shortfall > 0, counts).astype(np.int64) << 8

    def choose(self) -> Choice:
        """The cheapest, then best, item that leaves a plan, as far as bounded work can tell."""
        if self._count <= 0:
            return Choice(NONE, [], False, np.empty(0, dtype=np.int64))
        rest = self._mended(self._held)
        if len(rest) != self._count or not self._usable[rest].all():
            choice = self._best_by_swap(self._replacement(rest))
        else:
            choice = self._best_by_swap(rest)
            if effort := self._review_effort(choice):
                choice = self._reviewed(choice, effort)
        cheaper = choice.passed_over[self._tier[choice.passed_over] < self._tier[choice.item]]
        return self._with_one_of(cheaper, choice) if cheaper.size else choice

    def _still_in_sequence(self) -> Bools:
        """The items that the order has not passed, and whose passage has not been left."""
        quotas = self._quotas
        in_sequence: Bools = quotas.rank >= quotas.rank[self._served].max(initial=0)
        if quotas.passages_rule is not None:
            left = set(quotas.passage[self._served].tolist()) - {NO_PASSAGE}
            if self._inside_passage:
                left.remove(quotas.passage[self._served[-1]])
            for passage in left:
                in_sequence[quotas.all[passage].members] = False
        return in_sequence

    @cached_property
    def _weight(self) -> Floats:
        poorness = (self._merit.max() - self._merit) / (np.ptp(self._merit) or 1)
        if self._hurried:
            # Spare places go to the end of the order, where they keep no minimum waiting.
            poorness += 2 * (self._quotas.rank < self._quotas.rank.max())
        weight: Floats = _PENALTY_WEIGHT * np.minimum(self._penalty, _MAX_PENALTY) + poorness
        return weight

    def _completion(self, allowed: Bools) -> Completion:
        return Completion(self._rows, self._served, self._count, allowed, self._weight)

    def _mended(self, rest: list[int]) -> list[int]:
        """With barred and penalised items swapped for better ones, where that is possible."""
        penalty = self._penalty
        if not (unwanted := [item for item in rest if penalty[item]]):
            return rest
        unwanted.sort(key=penalty.item, reverse=True)
        spare = self._allowed & (penalty < penalty[unwanted[0]])
        spare[rest] = False
        items = np.flatnonzero(spare)
        swaps = Swaps(self._rows, self._served, rest)
        for item in items[self._weight[items].argsort(kind="stable")].tolist():
            room = swaps.making_room(item, unwanted)
            if room and penalty[room[0]] > penalty[item]:
                unwanted.remove(room[0])
                rest = [item if other == room[0] else other for other in rest]
                if not unwanted:
                    break
                swaps = Swaps(self._rows, self._served, rest)
        return rest

    def _replacement(self, broken: list[int]) -> list[int]:
        """A plan that meets the rules, or else the nearest, or else what is left of the old one."""
        if rest := self._completion(self._allowed).exact(_WHEN_NEEDED, _GAP):
            return rest
        if rest := self._completion(self._usable).nearest(_WHEN_NEEDED, ~self._in_sequence):
            return self._mended(rest)
        kept = np.isin(np.arange(self._rows.size), broken)
        ranked: Ints = np.lexsort((self._weight, ~self._allowed, ~kept, ~self._usable))
        return list(ranked[: self._count].tolist())

    def _may_go_next(self, rest: list[int]) -> Bools:
        """The plan sets the pace, so that one good item cannot skip a part of the order."""
        passage, rank = self._quotas.passage, self._quotas.rank
        if self._inside_passage and self._blueprint.is_inside_passage(self._served, rest):
            may: Bools = passage == passage[self._served[-1]]
        else:
            ahead = [item for item in rest if self._in_sequence[item]] or rest
            may = rank <= rank[ahead].min()
            if self._inside_passage:
                may &= passage != passage[self._served[-1]]
        return may

    def _best_by_swap(self, rest: list[int]) -> Choice:
        may_go_next, candidate = self._may_go_next(rest), self._allowed.copy()
        candidate[rest] = True
        items = np.flatnonzero(candidate & may_go_next)
        items = items[np.lexsort((-self._merit[items], self._tier[items]))]
        swaps = Swaps(self._rows, self._served, rest)
        for place, item in enumerate(items.tolist()):
            if item not in rest:
                room = swaps.making_room(item, rest)
                room = [other for other in room if self._penalty[other] >= self._penalty[item]]
                if not room:
                    continue
                out = room[(self._weight[room] + may_go_next[room]).argmax()]
                rest = [item if other == out else other for other in rest]
            is_met = swaps.meets_quotas or self._blueprint.is_met_by(self._served + rest)
            return Choice(item, rest, not (is_met and self._in_sequence[rest].all()), items[:place])
        raise AssertionError("Some item of a plan can always go next.")

    def _review_effort(self, choice: Choice) -> Effort | None:
        """How hard to look for a better plan, if at all."""
        worst, served = self._penalty[choice.rest].max(), len(self._served)
        if worst >= _BACKSTOP_PENALTY:
            return _WHEN_NEEDED
        opens_passage = not self._inside_passage and self._quotas.passage[choice.item] != NO_PASSAGE
        if self._penalty[choice.item] or opens_passage:
            return _IF_EASY
        # The estimate moves less and less, so a plan is good for twice as long each time.
        is_stale = served.bit_count() <= 1
        plan_decides = self._rows.has_groups or self._quotas.order_rule is not None
        if is_stale and (plan_decides or worst or choice.passed_over.size):
            return _IF_EASY
        return None

    def _reviewed(self, choice: Choice, effort: Effort) -> Choice:
        rest, weight = self._completion(self._allowed).exact(effort, _GAP), self._weight
        if rest and (choice.falls_short or weight[rest].sum() < weight[choice.rest].sum()):
            return self._best_by_swap(self._mended(rest))
        return choice

    def _with_one_of(self, cheaper: Ints, choice: Choice) -> Choice:
        """A plan that lets a cheaper item go next, unless it only puts off a greater cost."""
        one_of = np.zeros(self._rows.size, dtype=np.bool_)
        one_of[cheaper] = True
        rest = self._completion(self._allowed).exact(_IF_EASY, _GAP, one_of)
        if rest and self._penalty[rest].sum() <= self._penalty[choice.rest].sum():
            other = self._best_by_swap(rest)
            if self._tier[other.item] < self._tier[choice.item]:
                return other
        return choice
