"""How well each item would suit each examinee: finite merits of shape (n, B), higher is better."""

from collections.abc import Callable

import numpy as np

from app.engine.arrays import Floats
from app.engine.cohort import Cohort
from app.engine.design import Design
from app.engine.draws import Purpose, uniforms
from app.engine.exposure import Exposure
from app.engine.parameters import Parameters
from app.engine.selection.settings import Method

Criterion = Callable[[Cohort, Exposure], Floats]


def b_match(parameters: Parameters, design: Design) -> Criterion:
    """−|b − b̂|, where b̂ = Σ a_k θ_k / Σ a_k. In the stored form, −|a·θ + d| / Σ|a|."""
    size = np.abs(parameters.slopes).sum(axis=1)
    weights = np.ascontiguousarray(parameters.slopes.T / size)
    difficulty = -parameters.mean_intercept / size

    def merit(cohort: Cohort, exposure: Exposure) -> Floats:
        gap = cohort.theta @ weights
        gap -= difficulty
        np.copysign(gap, -1, out=gap)
        return gap

    return merit


def at_random(parameters: Parameters, design: Design) -> Criterion:
    items = np.arange(len(parameters.slopes))

    def merit(cohort: Cohort, exposure: Exposure) -> Floats:
        counters = cohort.answered[:, None] * len(items) + items
        return uniforms(cohort.seeds[:, None], Purpose.RANDOM_PICK, counters)

    return merit


CRITERIA: dict[Method, Callable[[Parameters, Design], Criterion]] = {
    "mstr": b_match,
    "b-match": b_match,
    "random": at_random,
}
