"""Picks each examinee's next scored item: the best by merit among those that bend the least."""

import math

import numpy as np

from app.engine import bends
from app.engine.arrays import Floats, Ints
from app.engine.bank import Bank
from app.engine.blueprint.blueprint import Blueprint
from app.engine.blueprint.outlook import Outlook
from app.engine.blueprint.planning import choose
from app.engine.cohort import NONE, Cohort, History
from app.engine.design import Design
from app.engine.draws import Purpose, uniforms
from app.engine.exposure import Exposure, still_to_come
from app.engine.goals import Goals
from app.engine.selection.criteria import CRITERIA, at_random
from app.engine.strata import Strata, wanted_cells


class Picker:
    def __init__(
        self, bank: Bank, design: Design, strata: Strata, goals: Goals, blueprint: Blueprint | None
    ) -> None:
        self._blueprint = blueprint
        self._bank = bank
        self._design = design
        self._goals = goals
        self._criterion = CRITERIA[design.selection.method](bank.parameters, design)
        self._at_random = at_random(bank.parameters, design)
        self._cell_of_item = strata.stratum * (bank.dimensions + 1) + strata.substratum
        self._cost_between_cells = _cost_between_cells(design.selection.strata, bank.dimensions)

    def pick(self, cohort: Cohort, exposure: Exposure) -> tuple[Ints, Ints]:
        """Each examinee's item, counted as served, and its cost. NONE if no item is left."""
        position = cohort.answered + 1
        merit = self._merit(cohort, exposure, position)
        cost = self._cost(cohort, exposure, position)
        given = _places_of_given(cohort, len(self._bank))
        cost.put(given, bends.BARRED)
        control, served = self._design.exposure, exposure.served[: len(self._bank)]
        cap = control.cap(exposure.sessions_started)
        if self._blueprint:
            return self._claim_planned(self._blueprint, cohort, cost, merit, exposure, cap)
        # Their cost rules them out already, but this way the top merit is more often free.
        merit.put(given, -np.inf)
        if control.backstop:
            return _claim_under_cap(cost, merit, served, cap)
        items, costs = _best_of_cheapest(cost, merit)
        np.add.at(served, items[items != NONE], 1)
        return items, costs

    def _claim_planned(
        self,
        blueprint: Blueprint,
        cohort: Cohort,
        cost: Ints,
        merit: Floats,
        exposure: Exposure,
        cap: int,
    ) -> tuple[Ints, Ints]:
        """One at a time, so that each sees the places that the others have taken or reserved."""
        size, min_length = len(self._bank), self._design.stopping.min_length
        served, reserved = exposure.served[:size], exposure.reserved[:size]
        control, planned = self._design.exposure, self._sessions_planned(exposure)
        items, costs = np.full((2, len(cohort)), NONE)
        for row, plan in enumerate(cohort.plans):
            given, total = cohort.bank_items(row), cost[row]
            if control.backstop:
                # The places that a session adds to the cap are kept until it makes its plan.
                planned += plan is None
                reserved[still_to_come(plan, given)] -= 1
                total = total + _cost_of_backstop(served + reserved, min(control.cap(planned), cap))
            choice = choose(Outlook(blueprint, given, plan, total, merit[row], min_length), plan)
            cohort.plans[row] = given + (choice.rest if choice else [])
            if not choice:
                continue
            item = items[row] = choice.item
            costs[row] = cost[row, item] + bends.BLUEPRINT * choice.falls_short
            if control.backstop:
                # Taking a place that is only reserved bends nothing yet: its holder may move.
                costs[row] += _cost_of_backstop(served[item], cap)
                reserved[still_to_come(choice.rest, [item])] += 1
            served[item] += 1
        return items, costs

    def _sessions_planned(self, exposure: Exposure) -> int:
        """The ended sessions, and the open ones that have a plan, which is a whole test each."""
        held = exposure.served - exposure.administered + exposure.reserved
        open_plans = math.ceil(int(held[: len(self._bank)].sum()) / self._design.length)
        return exposure.sessions_ended + open_plans

    def _merit(self, cohort: Cohort, exposure: Exposure, position: Ints) -> Floats:
        random_start = self._design.selection.random_start
        if not random_start:
            return self._criterion(cohort, exposure)
        opening = position <= random_start
        if opening.all():
            return self._at_random(cohort, exposure)
        merit = self._criterion(cohort, exposure)
        if opening.any():
            merit[opening] = self._at_random(cohort[opening], exposure)
        return merit

    def _cost(self, cohort: Cohort, exposure: Exposure, position: Ints) -> Ints:
        """What each item would bend, (n, B), apart from the backstop."""
        size = len(self._bank)
        cost = self._cost_of_strata(cohort, position)

        (at_risk,) = (exposure.k[:size] < 1).nonzero()
        if at_risk.size:
            draws = uniforms(cohort.seeds[:, None], Purpose.ELIGIBILITY, at_risk)
            cost[:, at_risk] += bends.ELIGIBILITY * (draws >= exposure.k[at_risk])

        for row in cohort.histories.nonzero()[0]:
            _add_history(cost[row], cohort.histories[row])
        (withdrawn,) = exposure.withdrawn[:size].nonzero()
        if withdrawn.size:
            cost[:, withdrawn] = bends.BARRED
        return cost

    def _cost_of_strata(self, cohort: Cohort, position: Ints) -> Ints:
        selection, dimensions = self._design.selection, self._bank.dimensions
        if not selection.is_stratified:
            return np.zeros((len(cohort), len(self._bank)), dtype=np.int64)
        progress = self._goals.progress(cohort, position)
        stratum, substratum = wanted_cells(selection.stage_ends, dimensions, position, progress)
        cell = np.where(
            position <= selection.random_start, 0, stratum * (dimensions + 1) + substratum
        )
        cost: Ints = self._cost_between_cells[cell].take(self._cell_of_item, axis=1)
        return cost


def _cost_between_cells(strata: int, dimensions: int) -> Ints:
    """From the wanted cell to an item's cell. Cell 0 wants nothing, so every item is free."""
    stratum, substratum = np.divmod(np.arange((strata + 1) * (dimensions + 1)), dimensions + 1)
    distance = np.abs(stratum[:, None] - stratum)
    other_substratum = substratum[:, None] != substratum
    cost: Ints = np.where(distance, bends.STRATUM * distance, bends.SUBSTRATUM * other_substratum)
    cost[0] = 0
    return cost


def _places_of_given(cohort: Cohort, size: int) -> Ints:
    """Where the bank's items that each examinee has had lie in a flattened (n, B) array."""
    places = cohort.items + np.arange(0, len(cohort) * size, size)[:, None]
    given: Ints = places[(cohort.items != NONE) & ~cohort.is_field_test]
    return given


def _add_history(cost: Ints, history: History) -> None:
    if history.seen:
        recency = np.zeros_like(cost)
        for rank, items in enumerate(history.seen[-bends.MAX_EARLIER_SESSIONS :], start=1):
            recency[[item for item in items if item < len(cost)]] = rank
        cost += bends.RETAKE * recency
    excluded = np.asarray(history.excluded, dtype=np.int64)
    cost[excluded[excluded < len(cost)]] = bends.BARRED


def _cost_of_backstop(served: Ints, cap: int) -> Ints:
    return bends.BACKSTOP * np.maximum(served + 1 - cap, 0)


def _best_of_cheapest(cost: Ints, merit: Floats) -> tuple[Ints, Ints]:
    """Each row's item, or NONE if all are barred, and its cost."""
    items = merit.argmax(axis=1)
    least = cost[np.arange(len(items)), items]
    if np.count_nonzero(least):
        least = cost.min(axis=1)
        items = np.where(cost == least[:, None], merit, -np.inf).argmax(axis=1)
        items[least >= bends.BARRED] = NONE
    return items, least


def _claim_under_cap(cost: Ints, merit: Floats, served: Ints, cap: int) -> tuple[Ints, Ints]:
    """Everyone chooses at once. Those who find their item's last places taken choose again."""
    total = cost + _cost_of_backstop(served, cap) if served.max() >= cap else cost
    items, least = _best_of_cheapest(total, merit)
    found = items != NONE
    late = found & (_place_in_queue(items) >= np.maximum(cap - served[items], 1))
    np.add.at(served, items[found & ~late], 1)
    if late.any():
        items[late], least[late] = _claim_under_cap(cost[late], merit[late], served, cap)
    return items, least


def _place_in_queue(items: Ints) -> Ints:
    """How many earlier examinees chose the same item."""
    order = items.argsort(kind="stable")
    ranked = items[order]
    place = np.empty_like(items)
    place[order] = np.arange(len(items)) - ranked.searchsorted(ranked)
    return place
