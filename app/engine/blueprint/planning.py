"""One examinee's next item under a blueprint, by the shadow-test method.

The examinee always holds a plan: a whole test that includes what has been served and meets the
rules. An item is served only from a plan, so the test can always be finished. Swaps make most
changes to the plan; this module decides when the solver is worth its time.
"""

import numpy as np

from app.engine.arrays import Bools, Ints
from app.engine.blueprint.completion import Completion
from app.engine.blueprint.outlook import BACKSTOP_PENALTY, PENALTY_WEIGHT, Outlook
from app.engine.blueprint.quotas import NO_PASSAGE
from app.engine.blueprint.solver import Effort
from app.engine.blueprint.swaps import Choice, best_by_swap, mended

_WHEN_NEEDED = Effort(linear_solves=100, nodes=200, seconds=2)
_IF_EASY = Effort(linear_solves=40, nodes=0, seconds=2)
# The solver may settle for any plan that passes the backstop no more than it must.
_GAP = PENALTY_WEIGHT * BACKSTOP_PENALTY / 2


def choose(outlook: Outlook, plan: list[int] | None) -> Choice | None:
    """The cheapest, then best, item that leaves a plan, as far as bounded work can tell.

    None if no item is left.
    """
    if outlook.places_left <= 0:
        return None
    if plan is None and not outlook.served:
        plan = outlook.blueprint.first_plan
    served = set(outlook.served)
    rest = mended(outlook, [item for item in plan or () if item not in served])
    if len(rest) == outlook.places_left and outlook.usable[rest].all():
        choice = _reviewed(outlook, best_by_swap(outlook, rest))
    else:
        choice = best_by_swap(outlook, _replacement(outlook, rest))
    cheaper = choice.passed_over[outlook.tier[choice.passed_over] < outlook.tier[choice.item]]
    return _with_one_of(outlook, cheaper, choice) if cheaper.size else choice


def _replacement(outlook: Outlook, broken: list[int]) -> list[int]:
    """A plan that meets the rules, or else the nearest, or else the old one, topped up."""
    if rest := _completion(outlook, outlook.allowed).exact(_WHEN_NEEDED, _GAP):
        return rest
    if rest := _completion(outlook, outlook.usable).nearest(_WHEN_NEEDED, ~outlook.in_sequence):
        return mended(outlook, rest)
    is_new = ~np.isin(np.arange(len(outlook.usable)), broken)
    ranked = np.lexsort((outlook.weight, ~outlook.allowed, is_new, ~outlook.usable))
    filled: list[int] = ranked[: outlook.places_left].tolist()
    return filled


def _reviewed(outlook: Outlook, choice: Choice) -> Choice:
    """The choice from a fresh plan, if there is cause to look for one and it proves better."""
    if outlook.penalty[choice.rest].max() >= BACKSTOP_PENALTY:
        effort = _WHEN_NEEDED
    elif _may_be_bettered(outlook, choice):
        effort = _IF_EASY
    else:
        return choice
    rest = _completion(outlook, outlook.allowed).exact(effort, _GAP)
    weight = outlook.paced_weight
    if rest and (choice.falls_short or weight[rest].sum() < weight[choice.rest].sum()):
        return best_by_swap(outlook, mended(outlook, rest))
    return choice


def _may_be_bettered(outlook: Outlook, choice: Choice) -> bool:
    quotas = outlook.blueprint.quotas
    opens_passage = quotas.passage[choice.item] not in (NO_PASSAGE, outlook.passage)
    delays_the_end = outlook.help is not None and not outlook.help[choice.item]
    if opens_passage or delays_the_end or outlook.penalty[choice.item]:
        return True
    # The estimate moves less and less, so each plan is good for twice as long as the last.
    return len(outlook.served).bit_count() <= 1 and (
        outlook.blueprint.rows.has_groups
        or quotas.order_rule is not None
        or choice.falls_short
        or choice.passed_over.size > 0
        or bool(outlook.penalty[choice.rest].any())
    )


def _with_one_of(outlook: Outlook, cheaper: Ints, choice: Choice) -> Choice:
    """The choice from a plan that lets a cheaper item go next, unless that puts off a cost.

    Nothing is added to later parts of the test: if everyone left their awkward content for
    later, they would all need the same few items at the end.
    """
    one_of = np.zeros_like(outlook.allowed)
    one_of[cheaper] = True
    now = outlook.may_go_next(choice.rest)
    now_or_planned = now.copy()
    now_or_planned[choice.rest] = True
    rest = _completion(outlook, outlook.allowed & now_or_planned).exact(_IF_EASY, _GAP, one_of)
    if not rest or (outlook.is_paced and now[rest].sum() > now[choice.rest].sum()):
        return choice
    if outlook.penalty[rest].sum() <= outlook.penalty[choice.rest].sum():
        other = best_by_swap(outlook, rest)
        if outlook.tier[other.item] < outlook.tier[choice.item]:
            return other
    return choice


def _completion(outlook: Outlook, allowed: Bools) -> Completion:
    rows = outlook.blueprint.rows
    return Completion(rows, outlook.served, outlook.places_left, allowed, outlook.paced_weight)
