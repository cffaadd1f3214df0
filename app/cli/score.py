"""Scores a file of responses, with no database."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from app.cli import reading

if TYPE_CHECKING:
    from app.bankfiles import ResponseReading
    from app.engine.estimation import Estimation, Estimator

_EXAMINEES_AT_ONCE = 2000
_ESTIMATION = "Estimation"


def _option(panel: str, text: str) -> object:
    return typer.Option(help=text, rich_help_panel=panel)


def score(
    bank: reading.BankFile,
    responses: Annotated[
        Path,
        typer.Argument(
            exists=True,
            dir_okay=False,
            metavar="RESPONSES",
            help="A column for each item, or the columns id, item and score.",
        ),
    ],
    estimator: Annotated[
        Literal["eap", "map", "mle", "wle"], _option(_ESTIMATION, "wle needs one dimension.")
    ] = "eap",
    prior_mean: Annotated[
        str | None, _option(_ESTIMATION, "Such as 0.5,0. The default is 0.")
    ] = None,
    prior_covariance: Annotated[
        str | None, _option(_ESTIMATION, "Row by row, such as '1,0.5;0.5,1'. The default is I.")
    ] = None,
    first_code: reading.FirstCode = 0,
    missing: reading.Missing = "",
    id_column: reading.IdColumn = None,
    item_column: reading.ItemColumn = None,
    score_column: reading.ScoreColumn = None,
    responses_sheet: reading.ResponsesSheet = None,
    scale: reading.Scale = None,
    model: reading.Model = None,
    columns: reading.Columns = None,
    where: reading.Where = None,
    sheet: reading.Sheet = None,
) -> None:
    """Score a response file, and print each examinee's estimate as CSV."""
    from app.engine.estimation import Estimator
    from app.spreadsheet import csv_text

    items = reading.load_bank(bank, scale, model, columns, where, sheet).bank
    estimation = _estimation(estimator, prior_mean, prior_covariance).resolved(items.dimensions)
    answers = reading.load_responses(
        responses, items, first_code, missing, id_column, item_column, score_column, responses_sheet
    )
    estimates = [f"{name}_{k + 1}" for name in ("theta", "se") for k in range(items.dimensions)]
    rows = _rows(Estimator(items.parameters, estimation), answers)
    reading.print_csv(csv_text(["id", *estimates, "estimator", "answered"], rows))


def _estimation(method: str, mean: str | None, covariance: str | None) -> "Estimation":
    from pydantic import ValidationError

    from app.engine.estimation import Estimation
    from app.errors import Invalid, validation_causes

    try:
        prior = {
            "mean": _numbers(mean) if mean else [],
            "covariance": [_numbers(row) for row in covariance.split(";")] if covariance else [],
        }
        return Estimation.model_validate({"method": method, "prior": prior})
    except ValidationError as error:
        raise Invalid.listing("The prior was refused", validation_causes(error.errors())) from None
    except ValueError:
        raise Invalid(
            "Write the prior as numbers, with commas between them and semicolons between rows."
        ) from None


def _numbers(text: str) -> list[float]:
    return [float(part) for part in text.split(",")]


def _rows(estimator: "Estimator", answers: "ResponseReading") -> Iterator[list[object]]:
    from app.engine.estimation import Responses

    for start in range(0, len(answers.examinees), _EXAMINEES_AT_ONCE):
        batch = slice(start, start + _EXAMINEES_AT_ONCE)
        estimates = estimator.estimate(Responses(answers.items[batch], answers.scores[batch]))
        for examinee, theta, se, name, answered in zip(
            answers.examinees[batch],
            estimates.theta.round(6).tolist(),
            estimates.se.round(6).tolist(),
            estimates.estimator.tolist(),
            (answers.scores[batch] >= 0).sum(axis=1).tolist(),
            strict=True,
        ):
            yield [examinee, *theta, *se, name, answered]
