from dataclasses import dataclass
from datetime import datetime

from pydantic import Field

from app.bankfiles import ColumnReading, ReadingOptions
from app.db.paging import Paging
from app.engine.bank import MAX_ITEMS
from app.engine.item import Item
from app.schema import Label, Schema


class NewBank(Schema):
    name: Label
    """A name that is already in use gets its next version."""
    items: list[Item] = Field(min_length=1, max_length=MAX_ITEMS)


class BankUpload(ReadingOptions):
    file: bytes
    """The bank, as CSV, TSV, xlsx or a calibration program's own output."""
    attributes: bytes | None = None
    """A table of further attributes, joined on the item id."""
    name: Label
    """The file's own name by default. A name that is already in use gets its next version."""
    dry_run: bool = False
    """Shows how the file is read, and stores nothing."""


class BankQuery(Paging):
    name: Label | None = None
    """Lists only this bank's versions."""


@dataclass(frozen=True)
class BankSummary:
    id: str
    name: str
    version: int
    dimensions: int
    item_count: int
    notes: list[str]
    created_at: datetime


@dataclass(frozen=True)
class BankPreview:
    """What a dry run found. `items` holds the first few."""

    name: str
    dimensions: int
    item_count: int
    notes: list[str]
    columns: list[ColumnReading]
    items: list[Item]
