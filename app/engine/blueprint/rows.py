"""Quotas as linear rows.

There is a 0/1 column x for each of the B items, and then a column z for each optional quota (a
passage or an all-or-none set), which is 1 when the test has any of its items.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from app.engine.arrays import Bools, Floats, Ints
from app.engine.blueprint.quotas import Quotas

NO_RULE = -1


class Rows:
    """Immutable. Row q is quota q; the rows after those tie z to x, and the last is the length."""

    def __init__(self, quotas: Quotas) -> None:
        self.size = size = len(quotas.rank)
        self.lower: Floats = np.array([quota.lower for quota in quotas.all], dtype=np.float64)
        self.upper: Floats = np.array([quota.upper for quota in quotas.all], dtype=np.float64)
        self.optional: Bools = np.array([quota.optional for quota in quotas.all], dtype=np.bool_)
        groups = np.flatnonzero(self.optional)
        self.width = size + len(groups)
        columns = [quota.members + size * quota.of_passages for quota in quotas.all]
        self._members = _indicators(columns, self.width)
        self._memberships = self._members.T.tocsr()
        self._group_members = self._members[groups]
        self._group_of_member = self._group_members.T.tocsr()

        starts, numbers = self._memberships.indptr.tolist(), self._memberships.indices.tolist()
        self.quotas_of = [frozenset(numbers[starts[i] : starts[i + 1]]) for i in range(size)]
        kinds: dict[frozenset[int], int] = {}
        self.kind: Ints = np.array([kinds.setdefault(key, len(kinds)) for key in self.quotas_of])
        """Items of one kind count toward the same quotas, so any of them can replace another."""

        z = _indicators(list(size + np.arange(len(groups))[:, None]), self.width)
        z_of_quota = _indicators(list(groups[:, None]), len(columns)).T @ z
        pairs = self._group_members.tocoo()
        x_of_pair = _indicators(list(pairs.col[:, None]), self.width)
        rule = np.array(quotas.rule_of, dtype=np.int64)
        blocks = [
            # lower ≤ Σx ≤ upper, or if optional, Σx ≥ lower · z
            (
                self._members - z_of_quota * self.lower[:, None],
                np.where(self.optional, 0, self.lower),
                np.where(self.optional, np.inf, self.upper),
                rule,
            ),
            # Σx ≤ upper · z
            (self._group_members - z * self.upper[groups, None], -np.inf, 0, rule[groups]),
            # z ≤ Σx, and x ≤ z
            (self._group_members - z, 0, np.inf, NO_RULE),
            (x_of_pair - z[pairs.row], -np.inf, 0, NO_RULE),
            (_indicators([np.arange(size)], self.width), 0, np.inf, NO_RULE),
        ]
        self.matrix = sparse.csc_array(sparse.vstack([block[0] for block in blocks]))
        self.row_lower, self.row_upper, self.rule_of_row = (
            np.concatenate([np.broadcast_to(block[part], block[0].shape[0]) for block in blocks])
            for part in (1, 2, 3)
        )

    @property
    def has_groups(self) -> bool:
        return self.width > self.size

    def counts(self, items: Sequence[int]) -> Floats:
        """How many members of each quota a test of these items has."""
        chosen = np.zeros(self.width)
        chosen[list(items)] = 1
        if self.has_groups:
            chosen[self.size :] = self._group_members @ chosen > 0
        return self._members @ chosen

    def shortfall(self, counts: Floats) -> Floats:
        return np.maximum(self.lower - counts, 0) * ((counts > 0) | ~self.optional)

    def misses(self, counts: Floats) -> Floats:
        """How far each count is outside its quota."""
        return self.shortfall(counts) + np.maximum(counts - self.upper, 0)

    def adding_to(self, quotas: Bools, counts: Floats) -> Floats:
        """For each item, how many of these quotas it would add to in a test with these counts."""
        added = self._memberships @ quotas.astype(np.float64)
        if self.has_groups:
            added += self._group_of_member @ (added[self.size :] * (counts[self.optional] == 0))
        return added[: self.size]


def _indicators(columns: list[Ints], width: int) -> sparse.csr_array:
    """A row for each array, with 1 in the columns that it lists."""
    starts = np.cumsum([0, *map(len, columns)])
    indices = np.concatenate([np.empty(0, dtype=np.int64), *columns])
    return sparse.csr_array((np.ones(len(indices)), indices, starts), (len(columns), width))
