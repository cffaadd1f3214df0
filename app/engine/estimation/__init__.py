"""Ability estimation."""

from app.engine.estimation.batches import Estimates, Priors, Responses
from app.engine.estimation.estimator import Estimator
from app.engine.estimation.settings import Estimation, Grid, Prior

__all__ = ["Estimates", "Estimation", "Estimator", "Grid", "Prior", "Priors", "Responses"]
