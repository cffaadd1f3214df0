"""Estimates from responses."""

import numpy as np

from app.engine.arrays import Floats
from app.engine.estimation.batches import Estimates, Priors, Responses
from app.engine.estimation.settings import Estimation
from app.engine.parameters import Parameters


class Estimator:
    """EAP only so far, as a sum over fixed nodes."""

    def __init__(self, parameters: Parameters, settings: Estimation) -> None:
        self._parameters = parameters
        self._mean = np.array(settings.prior.mean)
        self._covariance = np.array(settings.prior.covariance)
        d = len(self._mean)
        grid = settings.grid
        axis = np.linspace(-5, 5, max(3, min(101, int(2000 ** (1 / d)))))
        if grid:
            axis = np.linspace(grid.min, grid.max, grid.points)
        self._nodes = np.stack(np.meshgrid(*[axis] * d), -1).reshape(-1, d)
        if not grid:
            self._nodes = self._mean + self._nodes @ np.linalg.cholesky(self._covariance).T

    def tally(self, responses: Responses) -> Floats:
        total = np.zeros((len(responses.items), len(self._nodes)))
        for items, scores in zip(responses.items.T, responses.scores.T, strict=True):
            given = scores >= 0
            z = self._parameters.slopes[items[given]] @ self._nodes.T
            total[given] += self._parameters.log_probability(
                items[given, None], scores[given, None], z
            )
        return total

    def estimate(
        self, responses: Responses, priors: Priors | None = None, tally: Floats | None = None
    ) -> Estimates:
        n = len(responses.items)
        priors = priors or Priors(np.tile(self._mean, (n, 1)), np.tile(self._covariance, (n, 1, 1)))
        away = self._nodes - priors.mean[:, None]
        logs = -0.5 * (away @ np.linalg.inv(priors.covariance) * away).sum(-1)
        logs += self.tally(responses) if tally is None else tally
        weights = np.exp(logs - logs.max(1, keepdims=True))
        weights /= weights.sum(1, keepdims=True)
        theta = weights @ self._nodes
        away = self._nodes - theta[:, None]
        covariance = (away * weights[..., None]).mT @ away
        blank = (responses.scores < 0).all(1)
        theta[blank], covariance[blank] = priors.mean[blank], priors.covariance[blank]
        return Estimates(theta, covariance, np.full(n, "eap"))
