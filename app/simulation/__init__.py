"""Runs a design on simulated or recorded examinees, through the engine that serves it live."""

from app.simulation.examinees import Examinees
from app.simulation.simulator import (
    DEFAULT_IN_FLIGHT,
    Simulation,
    adaptive_test,
    simulate,
)
from app.simulation.summary import Summary
from app.simulation.sympson_hetter import sympson_hetter_parameters

__all__ = [
    "DEFAULT_IN_FLIGHT",
    "Examinees",
    "Simulation",
    "Summary",
    "adaptive_test",
    "simulate",
    "sympson_hetter_parameters",
]
