"""Who takes a simulated test, and how they answer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtri

from app.engine.adaptive_test import AdaptiveTest
from app.engine.arrays import Floats, Ints
from app.engine.cohort import NONE, History
from app.engine.draws import Purpose, Seeds, uniforms
from app.engine.estimation import Prior, Responses
from app.engine.parameters import Parameters
from app.errors import Invalid, TooLarge

MAX_EXAMINEES = 10_000_000
MAX_ABILITY = 1e6

# SDs of log response time: between examinees, and between one examinee's answers.
_PACE_SD = 0.25
_ANSWER_TIME_SD = 0.5
_SCORED_AT_ONCE = 256


@dataclass(frozen=True)
class Examinees:
    theta: Floats
    """(N, d): the truth that estimates are held against."""
    scores: NDArray[np.int8] | None = None
    """(N, B) recorded answers, NONE for a gap. Without them, answers are drawn from the model."""
    ids: Sequence[str] | None = None

    def __post_init__(self) -> None:
        _check_count(len(self.theta))
        if self.theta.ndim != 2 or not (np.abs(self.theta) <= MAX_ABILITY).all():
            raise Invalid(
                f"Abilities must be numbers within ±{MAX_ABILITY:,.0f}, with a row for each "
                "examinee and a column for each dimension."
            )

    def __len__(self) -> int:
        return len(self.theta)

    @classmethod
    def normal(
        cls, count: int, population: Prior, *, seed: int, correlation: float | None = None
    ) -> Self:
        """A sample of the population. `correlation` replaces that of every pair of dimensions."""
        _check_count(count)
        covariance = np.array(population.covariance)
        if correlation is not None:
            covariance = _with_correlation(covariance, correlation)
        draws = np.random.default_rng(seed).standard_normal((count, len(covariance)))
        return cls(np.array(population.mean) + draws @ np.linalg.cholesky(covariance).T)

    @classmethod
    def recorded(
        cls, test: AdaptiveTest, scores: ArrayLike, ids: Sequence[str] | None = None
    ) -> Self:
        """Real answers, (N, B) with −1 for a gap. The truth is the estimate from all of them."""
        table = np.asarray(scores)
        if table.ndim != 2 or table.shape[1] != len(test.bank):
            raise Invalid(f"Recorded scores need a column for each of the {len(test.bank)} items.")
        _check_count(len(table))
        theta = np.empty((len(table), test.bank.dimensions))
        for start in range(0, len(table), _SCORED_AT_ONCE):
            part = table[start : start + _SCORED_AT_ONCE]
            allowed = (part >= NONE) & (part < test.bank.parameters.categories) & (part % 1 == 0)
            if not allowed.all():
                row, item = np.argwhere(~allowed)[0]
                raise Invalid(
                    f"Examinee {start + row + 1} has the score {part[row, item]}, which item "
                    f"{test.bank.ids[item]!r} does not offer; scores count from 0, and −1 is a gap."
                )
            responses = _without_gaps(part.astype(np.int64))
            theta[start : start + len(part)] = test.estimator.estimate(responses).theta
        return cls(theta, table.astype(np.int8, copy=False), ids)

    def histories(self, who: Ints) -> list[History | None]:
        """An item with no recorded answer cannot be served."""
        if self.scores is None:
            return [None] * len(who)
        gaps = (np.flatnonzero(row == NONE).tolist() for row in self.scores[who])
        return [History(excluded, seen=[]) if excluded else None for excluded in gaps]

    def answer(self, who: Ints, seeds: Seeds, items: Ints, parameters: Parameters) -> Ints:
        """The draw belongs to the examinee and the item, so every design meets the same answers."""
        if self.scores is not None:
            return self.scores[who, items].astype(np.int64)
        z = np.einsum("nd,nd->n", parameters.slopes[items], self.theta[who])
        at_most = parameters.probabilities(items, z)[:, :-1].cumsum(axis=1)
        scores = (uniforms(seeds, Purpose.RESPONSE, items)[:, None] >= at_most).sum(axis=1)
        return np.minimum(scores, parameters.categories[items] - 1)


def response_seconds(seeds: Seeds, items: Ints, mean: float) -> Floats:
    """Lognormal times with this mean: log t = constant + the examinee's pace + noise."""
    pace = _PACE_SD * ndtri(uniforms(seeds, Purpose.RESPONSE_TIME, np.zeros_like(items)))
    noise = _ANSWER_TIME_SD * ndtri(uniforms(seeds, Purpose.RESPONSE_TIME, items + 1))
    seconds: Floats = mean * np.exp(pace + noise - (_PACE_SD**2 + _ANSWER_TIME_SD**2) / 2)
    return seconds


def _check_count(count: int) -> None:
    if count < 1:
        raise Invalid("A simulation needs at least one examinee.")
    if count > MAX_EXAMINEES:
        raise TooLarge(f"A simulation takes at most {MAX_EXAMINEES:,} examinees, not {count:,}.")


def _with_correlation(covariance: Floats, correlation: float) -> Floats:
    dimensions = len(covariance)
    if dimensions == 1 and correlation:
        raise Invalid("A bank of one dimension has no correlation; leave it out.")
    lowest = -1 / max(dimensions - 1, 1)
    if not lowest + 1e-9 < correlation < 1 - 1e-9:
        raise Invalid(
            f"With {dimensions} dimensions, the correlation must be above {lowest:.3g} and below 1."
        )
    sd = np.sqrt(covariance.diagonal())
    return np.outer(sd, sd) * np.where(np.eye(dimensions), 1, correlation)


def _without_gaps(scores: Ints) -> Responses:
    """Each row's answers moved to its front, so that a sparse table is quick to score."""
    longest = max(1, (scores != NONE).sum(axis=1).max())
    items = np.argsort(scores == NONE, axis=1, kind="stable")[:, :longest]
    return Responses(items, np.take_along_axis(scores, items, axis=1))
