"""Reads the files that people bring: banks, attributes and responses."""

from app.bankfiles.columns import ColumnReading
from app.bankfiles.export import export_bank
from app.bankfiles.limits import MAX_FILE_BYTES
from app.bankfiles.options import OptionNeeded, ReadingOptions
from app.bankfiles.reading import BankReading, read_bank
from app.bankfiles.responses import ResponseReading, read_responses
from app.bankfiles.table import Table, read_table

__all__ = [
    "MAX_FILE_BYTES",
    "BankReading",
    "ColumnReading",
    "OptionNeeded",
    "ReadingOptions",
    "ResponseReading",
    "Table",
    "export_bank",
    "read_bank",
    "read_responses",
    "read_table",
]
