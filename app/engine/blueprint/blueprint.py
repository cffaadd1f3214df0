"""A design's rules, bound to a bank."""

from functools import cached_property
from itertools import groupby, pairwise

import numpy as np

from app.engine.arrays import Bools
from app.engine.bank import Bank
from app.engine.blueprint.completion import Completion
from app.engine.blueprint.quotas import NO_PASSAGE, Quotas
from app.engine.blueprint.rows import Rows
from app.engine.blueprint.rules import Rule, cite
from app.engine.blueprint.solver import Effort

_ONCE_FOR_A_TEST = Effort(linear_solves=200, nodes=20_000, seconds=10)
_ONCE_FOR_A_SESSION = Effort(linear_solves=200, nodes=2000, seconds=2)


class Blueprint:
    """Immutable, and free to make: the work waits until it is needed."""

    def __init__(self, bank: Bank, rules: list[Rule], length: int) -> None:
        self.bank = bank
        self.rules = rules
        self.length = length

    @cached_property
    def quotas(self) -> Quotas:
        return Quotas(self.bank, self.rules)

    @cached_property
    def rows(self) -> Rows:
        return Rows(self.quotas)

    @cached_property
    def first_plan(self) -> list[int] | None:
        """Some test that meets the rules. Everyone's plan starts from it."""
        return self._any_test(~self.quotas.excluded, _ONCE_FOR_A_TEST)

    def can_be_met_without(self, barred: Bools) -> bool:
        if self.first_plan and not barred[self.first_plan].any():
            return True
        return self._any_test(~barred & ~self.quotas.excluded, _ONCE_FOR_A_SESSION) is not None

    def is_met_by(self, items: list[int]) -> bool:
        """Whether the counts would be right if the test ended here."""
        return not self.rows.misses(self.rows.counts(items)).any()

    def passage_under_way(self, served: list[int], plan: list[int] | None) -> int:
        """The last item's passage while the plan has more of it, and otherwise NO_PASSAGE."""
        passage = int(self.quotas.passage[served[-1]]) if served else NO_PASSAGE
        if passage == NO_PASSAGE or plan is None:
            return passage
        rest = list(set(plan).difference(served))
        return passage if passage in self.quotas.passage[rest] else NO_PASSAGE

    def violations(self, bank_items: list[int]) -> list[str]:
        """What a finished test, given in the order served, gets wrong."""
        quotas, ids, found = self.quotas, self.bank.ids, []
        counts = self.rows.counts(bank_items)
        for number in np.flatnonzero(self.rows.misses(counts)).tolist():
            fault = f"the test has {counts[number]:g} {quotas.all[number].subject}"
            found.append((quotas.rule_of[number], fault))
        if quotas.order_rule is not None:
            found += [
                (quotas.order_rule, f"{ids[earlier]} came before {ids[later]}")
                for earlier, later in pairwise(bank_items)
                if quotas.rank[earlier] > quotas.rank[later]
            ]
        if quotas.passages_rule is not None:
            runs = [passage for passage, _ in groupby(quotas.passage[bank_items].tolist())]
            found += [
                (quotas.passages_rule, f"the {quotas.all[passage].subject} were served apart")
                for passage in dict.fromkeys(runs)
                if passage != NO_PASSAGE and runs.count(passage) > 1
            ]
        return [f"{cite(self.rules, rule)}: {fault}" for rule, fault in found]

    def _any_test(self, allowed: Bools, effort: Effort) -> list[int] | None:
        completion = Completion(self.rows, [], self.length, allowed, np.zeros(len(allowed)))
        return completion.exact(effort, gap=1)
