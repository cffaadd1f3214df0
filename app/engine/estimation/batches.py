"""What an estimator takes and gives: one row for each of n examinees."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from app.engine.arrays import Floats, Ints


@dataclass(frozen=True)
class Responses:
    """Both (n, J). A score below 0 means no response, and its item may then be any number."""

    items: Ints
    scores: Ints


@dataclass(frozen=True)
class Priors:
    """Each examinee's own normal prior: (n, d) and (n, d, d)."""

    mean: Floats
    covariance: Floats


@dataclass(frozen=True)
class Estimates:
    """(n, d) and (n, d, d), and the (n,) names of the estimators that were really used."""

    theta: Floats
    covariance: Floats
    estimator: NDArray[np.str_]

    @property
    def se(self) -> Floats:
        return np.sqrt(np.diagonal(self.covariance, axis1=1, axis2=2))
