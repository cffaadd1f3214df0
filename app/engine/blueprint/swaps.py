"""The cheap way to change a plan: one item in and one out, with no quota any the worse."""

import numpy as np

from app.engine.blueprint.rows import Rows


class Swaps:
    """They never add or drop a passage or an all-or-none set; only the solver does."""

    def __init__(self, rows: Rows, served: list[int], rest: list[int]) -> None:
        counts = rows.counts(served + rest)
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
