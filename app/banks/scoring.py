"""Scoring responses that were gathered elsewhere against a stored bank."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import orjson
from pydantic import Field

from app.banks.service import load_bank
from app.db.database import Database
from app.engine.bank import Bank
from app.engine.estimation import Estimates, Estimation, Estimator, Responses
from app.errors import Invalid
from app.schema import Schema

MAX_EXAMINEES = 100_000
# Examinees are scored in groups of like length, so that one long row does not widen all the rest.
_GROUP = 2000


class ScoreRequest(Schema):
    estimation: Estimation = Estimation()
    responses: list[dict[str, float | None]] = Field(max_length=MAX_EXAMINEES)
    """For each examinee, the score on each item by its id. Null is a gap."""


@dataclass(slots=True)
class Estimate:
    """`estimator` names the one really used, which is EAP where ML is not finite."""

    theta: list[float]
    se: list[float]
    covariance: list[list[float]]
    estimator: str

    @classmethod
    def of(cls, theta: list[float], covariance: list[list[float]], estimator: str) -> Self:
        se = [math.sqrt(row[k]) for k, row in enumerate(covariance)]
        return cls(theta, se, covariance, estimator)


@dataclass(frozen=True)
class Scores:
    scores: list[Estimate]


def score_json(database: Database, bank_id: str, body: bytes) -> bytes:
    bank = load_bank(database, bank_id)
    request = ScoreRequest.parse(body)
    return orjson.dumps(Scores(score(bank, request.estimation, request.responses)))


def score(
    bank: Bank, estimation: Estimation, responses: list[dict[str, float | None]]
) -> list[Estimate]:
    estimator = Estimator(bank.parameters, estimation.resolved(bank.dimensions))
    answers = _checked(bank, responses)
    by_length = sorted(range(len(answers)), key=lambda row: len(answers[row]))
    scored: dict[int, Estimate] = {}
    for start in range(0, len(by_length), _GROUP):
        rows = by_length[start : start + _GROUP]
        padded = np.full((len(rows), len(answers[rows[-1]]), 2), -1)
        for target, row in zip(padded, rows, strict=True):
            target[: len(answers[row])] = answers[row] or -1
        estimates = estimator.estimate(Responses(padded[..., 0], padded[..., 1]))
        scored.update(zip(rows, listed(estimates), strict=True))
    return [scored[row] for row in range(len(answers))]


def listed(estimates: Estimates) -> list[Estimate]:
    columns = (estimates.theta, estimates.se, estimates.covariance, estimates.estimator)
    return [Estimate(*row) for row in zip(*(column.tolist() for column in columns), strict=True)]


def score_refusal(item_id: str, categories: int, score: float) -> str | None:
    if score in range(categories):
        return None
    allowed = ", ".join(map(str, range(categories - 1)))
    return f"the score for item {item_id!r} must be {allowed} or {categories - 1}, not {score:g}"


def _checked(bank: Bank, responses: list[dict[str, float | None]]) -> list[list[tuple[int, int]]]:
    """Each examinee's (item index, score) pairs."""
    causes = []
    answers: list[list[tuple[int, int]]] = [[] for _ in responses]
    for row, given in enumerate(responses):
        for item_id, score in given.items():
            if (index := bank.index.get(item_id)) is None:
                causes.append(f"responses[{row}]: the bank has no item {item_id[:200]!r}")
            elif score is None:
                continue
            elif refusal := score_refusal(item_id, bank.items[index].categories, score):
                causes.append(f"responses[{row}]: {refusal}")
            else:
                answers[row].append((index, int(score)))
    if causes:
        raise Invalid.listing("The responses were refused", causes)
    return answers
