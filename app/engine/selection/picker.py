"""Picks each examinee's next scored item: the best by merit among those that bend the least."""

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
from app.engine.exposure import Exposure
from app.engine.selection.criteria import CRITERIA, at_random
from app.engine.stopping import Goals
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
        served = exposure.served[: len(self._bank)]
        cap = self._design.exposure.cap(exposure.sessions_started)
        if self._blueprint:
            return self._claim_planned(self._blueprint, cohort, cost, merit, exposure, cap)
        return _claim_best(cost, merit, served, cap)

    def _claim_planned(
        self,
        blueprint: Blueprint,
        cohort: Cohort,
        cost: Ints,
        merit: Floats,
        exposure: Exposure,
        cap: int,
    ) -> tuple[Ints, Ints]:
        """One at a time, so that each examinee sees the places that the others have taken."""
        size, min_length = len(self._bank), self._design.stopping.min_length
        served, administered = exposure.served[:size], exposure.administered[:size]
        items, costs = np.full((2, len(cohort)), NONE)
        for row, plan in enumerate(cohort.plans):
            given, total, crowding = cohort.bank_items(row), cost[row], None
            if self._design.exposure.backstop:
                total = total + _cost_of_backstop(served, cap)
                crowding = blueprint.rows.crowding(served, administered, cap)
            outlook = Outlook(blueprint, given, plan, total, merit[row], crowding, min_length)
            if choice := choose(outlook, plan):
                served[choice.item] += 1
                items[row] = choice.item
                costs[row] = total[choice.item] + bends.BLUEPRINT * choice.falls_short
            cohort.plans[row] = given + (choice.rest if choice else [])
        return items, costs

    def _merit(self, cohort: Cohort, exposure: Exposure, position: Ints) -> Floats:
        opening = position <= self._design.selection.random_start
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

        at_risk = np.flatnonzero(exposure.k[:size] < 1)
        if at_risk.size:
            draws = uniforms(cohort.seeds[:, None], Purpose.ELIGIBILITY, at_risk)
            cost[:, at_risk] += bends.ELIGIBILITY * (draws >= exposure.k[at_risk])

        for row in np.flatnonzero(cohort.histories):
            _add_history(cost[row], cohort.histories[row])
        cost[:, np.flatnonzero(exposure.withdrawn[:size])] = bends.BARRED
        rows, positions = np.nonzero((cohort.items != NONE) & ~cohort.is_field_test)
        cost[rows, cohort.items[rows, positions]] = bends.BARRED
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
    cost = np.where(distance, bends.STRATUM * distance, bends.SUBSTRATUM * other_substratum)
    cost[0] = 0
    return cost


def _add_history(cost: Ints, history: History) -> None:
    recency = np.zeros_like(cost)
    for rank, items in enumerate(history.seen[-bends.MAX_EARLIER_SESSIONS :], start=1):
        recency[[item for item in items if item < len(cost)]] = rank
    cost += bends.RETAKE * recency
    cost[[item for item in history.excluded if item < len(cost)]] = bends.BARRED


def _cost_of_backstop(served: Ints, cap: int) -> Ints:
    return bends.BACKSTOP * np.maximum(served + 1 - cap, 0)


def _claim_best(cost: Ints, merit: Floats, served: Ints, cap: int) -> tuple[Ints, Ints]:
    """Everyone chooses at once. Those who find their item's last places taken choose again."""
    total = cost + _cost_of_backstop(served, cap) if served.max() >= cap else cost
    least = total.min(axis=1)
    items = np.where(total == least[:, None], merit, -np.inf).argmax(axis=1)
    exhausted = least >= bends.BARRED
    late = _place_in_queue(items) >= np.maximum(cap - served[items], 1)
    late &= ~exhausted
    items[exhausted] = NONE
    np.add.at(served, items[~late & ~exhausted], 1)
    if late.any():
        items[late], least[late] = _claim_best(cost[late], merit[late], served, cap)
    return items, least


def _place_in_queue(items: Ints) -> Ints:
    """How many earlier examinees chose the same item."""
    order = items.argsort(kind="stable")
    ranked = items[order]
    place = np.empty_like(items)
    place[order] = np.arange(len(items)) - ranked.searchsorted(ranked)
    return place
