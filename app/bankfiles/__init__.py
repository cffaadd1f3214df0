"""Reads the files that people bring: banks, attributes and responses."""

from app.bankfiles.options import OptionNeeded, ReadingOptions
from app.bankfiles.reading import MAX_FILE_BYTES, BankReading, ColumnReading, export_bank, read_bank

__all__ = [
    "MAX_FILE_BYTES",
    "BankReading",
    "ColumnReading",
    "OptionNeeded",
    "ReadingOptions",
    "export_bank",
    "read_bank",
]
