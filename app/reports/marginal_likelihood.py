"""The normal population that makes a set of responses most likely."""

from dataclasses import dataclass

import numpy as np

from app.engine.arrays import Floats
from app.engine.estimation import Estimates, Estimation, Estimator, Prior, Responses
from app.engine.parameters import Parameters

MAX_CYCLES = 20
_TOLERANCE = 1e-3
_MAX_MEAN = 100
_VARIANCE_RANGE = (1e-4, 1e2)


@dataclass(frozen=True)
class Fit:
    population: Prior
    mean_se: Floats  # (d,)
    covariance_se: Floats  # (d, d)
    converged: bool


def fit_population(parameters: Parameters, responses: Responses, start: Prior) -> Fit:
    """EM: with posterior means m (n, d) and covariances V (n, d, d) under N(μ, Σ),

        μ ← mean(m),    Σ ← mean(V + (m − μ)(m − μ)ᵀ).

    Each cycle takes two such steps, r and then r + v, and leaps to where they are heading,
    x + 2αr + α²v with α = |r| / |v| (SQUAREM). x is μ and log Σ, so that Σ stays a covariance.
    """

    def step(x: Floats) -> tuple[Floats, Estimates]:
        estimator = Estimator(parameters, Estimation(prior=_population(x)))
        posterior = estimator.estimate(responses)
        mean = posterior.theta.mean(axis=0)
        return _point(mean, _second_moments(posterior, mean).mean(axis=0)), posterior

    x, longest = _point(np.array(start.mean), np.array(start.covariance)), 4.0
    for _ in range(MAX_CYCLES):
        first = step(x)[0]
        second, posterior = step(first)
        r, v = first - x, second - 2 * first + x
        wanted = float(np.linalg.norm(r) / (np.linalg.norm(v) + 1e-12))
        if converged := bool(max(wanted, 1) * np.abs(r).max() < _TOLERANCE):
            break
        alpha = min(max(wanted, 1), longest)
        longest *= 2 if alpha == longest else 1
        x = step(x + 2 * alpha * r + alpha**2 * v)[0]
    population = _population(second)
    variances = np.linalg.eigvalsh(population.covariance)
    is_inside = 2 * _VARIANCE_RANGE[0] < variances[0] and variances[-1] < _VARIANCE_RANGE[1] / 2
    return Fit(population, *_standard_errors(posterior, population), converged and bool(is_inside))


def _standard_errors(posterior: Estimates, population: Prior) -> tuple[Floats, Floats]:
    """From the outer products of each examinee's gradient of the log marginal likelihood:

    ∂μ = Σ⁻¹ (m − μ),    ∂Σ = ½ Σ⁻¹ (V + (m − μ)(m − μ)ᵀ − Σ) Σ⁻¹, twice off the diagonal.
    """
    mean, covariance = np.array(population.mean), np.array(population.covariance)
    d, precision = len(mean), np.linalg.inv(covariance)
    rows, columns = np.triu_indices(d)
    by_covariance = precision @ (_second_moments(posterior, mean) - covariance) @ precision
    by_covariance *= 1 - np.eye(d) / 2
    gradients = np.hstack([(posterior.theta - mean) @ precision, by_covariance[:, rows, columns]])
    # The floor gives what the answers say nothing about a vast error, and not a division by 0.
    information, directions = np.linalg.eigh(gradients.T @ gradients)
    errors = np.sqrt(directions**2 @ (1 / information.clip(min=1e-9)))
    covariance_se = np.empty((d, d))
    covariance_se[rows, columns] = covariance_se[columns, rows] = errors[d:]
    return errors[:d], covariance_se


def _second_moments(posterior: Estimates, mean: Floats) -> Floats:
    gaps = posterior.theta - mean
    moments: Floats = posterior.covariance + gaps[:, :, None] * gaps[:, None, :]
    return moments


def _point(mean: Floats, covariance: Floats) -> Floats:
    """(1 + d, d): the mean, above the matrix logarithm of the covariance."""
    variances, axes = np.linalg.eigh(covariance)
    return np.vstack([mean, axes * np.log(variances.clip(*_VARIANCE_RANGE)) @ axes.T])


def _population(point: Floats) -> Prior:
    logs, axes = np.linalg.eigh(point[1:])
    covariance = axes * np.exp(logs.clip(*np.log(_VARIANCE_RANGE))) @ axes.T
    mean = point[0].clip(-_MAX_MEAN, _MAX_MEAN)
    return Prior(mean=mean.tolist(), covariance=((covariance + covariance.T) / 2).tolist())
