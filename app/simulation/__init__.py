"""Runs a design on simulated or recorded examinees, through the engine that serves it live."""

from app.simulation.examinees import Examinees
from app.simulation.simulator import (
    DEFAULT_IN_FLIGHT,
    Simulation,
    adaptive_test,
    simulate,
    sympson_hetter_parameters,
)
from app.simulation.summary import Summary

__all__ = [
    "DEFAULT_IN_FLIGHT",
    "Examinees",
    "Simulation",
    "Summary",
    "adaptive_test",
    "simulate",
    "sympson_hetter_parameters",
]
