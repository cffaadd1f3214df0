from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from app.db.paging import MAX_COUNT, Query

SortKey = Literal[
    "id", "stratum", "served", "administered", "exposure_rate", "k",
    "-id", "-stratum", "-served", "-administered", "-exposure_rate", "-k",
]  # fmt: skip


class ExposureQuery(Query):
    """The filters and the paging choose the items listed. The summary is of the whole bank."""

    window: int | None = Field(default=None, ge=1, le=MAX_COUNT)
    """The latest by default."""
    stratum: int | None = Field(default=None, ge=1)
    substratum: int | None = Field(default=None, ge=1)
    min_rate: float = Field(default=0, ge=0, le=1)
    max_rate: float = Field(default=1, ge=0, le=1)
    sort: SortKey | None = None
    """A leading minus puts the largest first. The bank's own order by default."""
    limit: int | None = Field(default=None, ge=0, le=MAX_COUNT)
    offset: int = Field(default=0, ge=0, le=MAX_COUNT)
    format: Literal["json", "csv"] = "json"
    table: Literal["items", "strata"] = "items"
    """Which table the CSV holds."""


@dataclass(slots=True)
class ItemExposure:
    """`served` counts the sessions that were shown the item, and `administered` the ended ones."""

    id: str
    stratum: int
    substratum: int | None
    served: int
    administered: int
    exposure_rate: float
    k: float
    withdrawn: bool


@dataclass(frozen=True)
class StratumExposure:
    stratum: int
    substratum: int | None
    item_count: int
    served: int
    mean_exposure_rate: float
    max_exposure_rate: float
    unused_share: float
    min_k: float


@dataclass(frozen=True)
class ExposureReport:
    """`total` counts the items that pass the filters."""

    test_id: str
    window: int
    sessions_started: int
    sessions_ended: int
    r_max: float
    max_exposure_rate: float
    overexposed_share: float
    chi_square: float
    overlap_rate: float
    unused_share: float
    relaxations: int
    relaxations_by_rule: dict[str, int]
    strata: list[StratumExposure]
    items: list[ItemExposure]
    total: int
