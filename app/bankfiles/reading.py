"""From a plain CSV file of dichotomous items to a bank, and back."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass

from app.bankfiles.options import OptionNeeded, ReadingOptions
from app.engine.bank import Bank
from app.engine.item import Item
from app.errors import Invalid
from app.spreadsheet import csv_text

MAX_FILE_BYTES = 50 * 2**20


@dataclass(frozen=True)
class ColumnReading:
    name: str
    read_as: str


@dataclass(frozen=True)
class BankReading:
    bank: Bank
    notes: list[str]
    columns: list[ColumnReading]


def read_bank(
    data: bytes, filename: str, options: ReadingOptions, attributes: bytes | None = None
) -> BankReading:
    header, *rows = list(csv.reader(data.decode(errors="replace").splitlines())) or [[]]
    if "b" in header and options.scale is None:
        raise OptionNeeded("The file has difficulties; set scale.", "scale", ["1", "1.7"])
    items, causes = [], []
    for line, row in enumerate(rows, 2):
        try:
            cells = dict(zip(header, row, strict=True))
            scale = options.scale or 1
            slopes = [scale * float(cells[name]) for name in header if re.fullmatch(r"a\d*", name)]
            intercept = -sum(slopes) * float(cells["b"]) if "b" in cells else float(cells["d"])
            items.append(Item(id=row[0], slopes=slopes, intercepts=[intercept]))
        except (ValueError, KeyError) as error:
            causes.append(f"line {line}: {error}")
    if causes:
        raise Invalid.listing("The bank was refused", causes)
    return BankReading(Bank(items), [], [ColumnReading(name, name) for name in header])


def export_bank(bank: Bank) -> Iterator[str]:
    header = ["id", *(f"a{k + 1}" for k in range(bank.dimensions)), "d"]
    return csv_text(header, ([item.id, *item.slopes, *item.intercepts] for item in bank.items))
