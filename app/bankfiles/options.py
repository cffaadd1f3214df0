"""What a user can tell the reader about a file, and how the reader asks for it."""

from collections.abc import Sequence

from pydantic import Field

from app.errors import Invalid
from app.schema import Schema


class ReadingOptions(Schema):
    scale: float | None = Field(default=None, gt=0, le=10)
    """The constant D in D·a(θ − b): 1 for the logistic metric, 1.7 or 1.702 for the normal."""
    model: str | None = None
    """The model of items with more than two categories: graded or gpcm."""
    columns: str | None = None
    """Which column is which, such as id=CO_ITEM,a=NU_PARAM_A,b=NU_PARAM_B."""
    where: str | None = None
    """Keep only the rows with these values, such as SG_AREA=MT."""
    sheet: str | None = None
    """The worksheet to read, by name or by number from 1."""


class OptionNeeded(Invalid):
    """The file leaves open something that changes scores. `choices` are values for `option`."""

    def __init__(self, detail: str, option: str, choices: Sequence[str]) -> None:
        super().__init__(detail)
        self.args = (detail, option, choices)
        self.option = option
        self.choices = list(choices)
