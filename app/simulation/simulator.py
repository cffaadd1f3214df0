"""The calls that start a simulation."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from app.engine.adaptive_test import AdaptiveTest
from app.engine.arrays import Bools, Floats
from app.engine.bank import Bank
from app.engine.design import Design
from app.engine.draws import Seeds
from app.engine.estimation import Prior
from app.engine.exposure import Exposure, updated_k
from app.engine.stopping import MAX_SECONDS
from app.errors import Invalid
from app.simulation.examinees import Examinees
from app.simulation.outcomes import Outcomes
from app.simulation.sitting import Progress, Sitting
from app.simulation.summary import Summary, summarise

DEFAULT_IN_FLIGHT = 50


@dataclass(frozen=True)
class Simulation:
    test: AdaptiveTest
    examinees: Examinees
    outcomes: Outcomes
    exposure: Exposure
    summary: Summary


def adaptive_test(bank: Bank, design: Design | Mapping[str, object]) -> AdaptiveTest:
    """A test from a design as it is written in a file, such as `{"length": 30}`."""
    if not isinstance(design, Design):
        design = Design.parse(dict(design), "The design")
    return AdaptiveTest(bank, design)


def simulate(
    test: AdaptiveTest,
    examinees: Examinees | int,
    *,
    seed: int,
    in_flight: int = DEFAULT_IN_FLIGHT,
    initial_k: Floats | None = None,
    withdrawn: Bools | None = None,
    seconds_per_item: float | None = None,
    keep_responses: bool = False,
    progress: Progress | None = None,
) -> Simulation:
    """Runs the test from untouched exposure. The same arguments give the same result.

    A number for `examinees` draws that many from N(0, I). `initial_k` and `withdrawn`
    follow the order of `test.pool`; a Sympson–Hetter design with no `initial_k` is calibrated
    first. Time limits apply only with `seconds_per_item`, the mean time that an answer takes.
    """
    if seed < 0 or in_flight < 1:
        raise Invalid("The seed must be at least 0, and the number in flight at least 1.")
    if seconds_per_item is not None and not 0 < seconds_per_item <= MAX_SECONDS:
        raise Invalid(f"The seconds per item must be above 0 and at most {MAX_SECONDS:,}.")
    test.check()
    if isinstance(examinees, int):
        examinees = Examinees.normal(examinees, Prior.standard(test.bank.dimensions), seed=seed)
    if (dimensions := examinees.theta.shape[1]) != test.bank.dimensions:
        raise Invalid(
            f"The abilities have {dimensions} dimensions, but the bank has {test.bank.dimensions}."
        )
    if initial_k is None and test.design.exposure.method == "sympson-hetter":
        initial_k = sympson_hetter_parameters(test, seed=seed, withdrawn=withdrawn)
    exposure = _untouched(test, initial_k, withdrawn)
    outcomes = Outcomes(test, len(examinees), keep_responses)
    seeds = _seeds(np.random.default_rng(seed).spawn(1)[0], len(examinees))
    Sitting(test, examinees, seeds, exposure, outcomes, seconds_per_item).run(in_flight, progress)
    summary = summarise(test, examinees.theta, outcomes, exposure)
    return Simulation(test, examinees, outcomes, exposure, summary)


def sympson_hetter_parameters(
    test: AdaptiveTest, *, seed: int = 0, withdrawn: Bools | None = None
) -> Floats:
    """K for each item of `test.pool` that holds it to r_max in the population of the prior."""
    control = test.design.exposure.model_copy(
        update={"method": "sympson-hetter", "backstop": False}
    )
    # The backstop would hide how far over r_max an item is.
    test = AdaptiveTest(
        test.bank, test.design.model_copy(update={"exposure": control}), test.strata
    )
    rng = np.random.default_rng(seed).spawn(2)[1]
    size, k = len(test.bank), np.ones(len(test.pool))
    for count in [256] * 12 + [1024] * 4:
        prior = test.design.estimation.prior
        examinees = Examinees.normal(count, prior, seed=int(rng.integers(2**63)))
        exposure = _untouched(test, k, withdrawn)
        outcomes = Outcomes(test, count, keep_responses=False)
        Sitting(test, examinees, _seeds(rng, count), exposure, outcomes).run(256)
        k[:size] = updated_k(k[:size], exposure.served[:size] / count, control.r_max)
    return k


def _untouched(test: AdaptiveTest, k: Floats | None, withdrawn: Bools | None) -> Exposure:
    exposure = Exposure.untouched(len(test.pool))
    if k is not None:
        exposure.k[:] = k
    if withdrawn is not None:
        exposure.withdrawn[:] = withdrawn
    return exposure


def _seeds(rng: np.random.Generator, count: int) -> Seeds:
    return rng.integers(2**64, size=count, dtype=np.uint64)
