"""Writing many rows in one statement."""

from collections.abc import Iterable, Mapping
from functools import cache
from itertools import islice
from typing import Any

import orjson
from sqlalchemy import Connection, Executable, Table
from sqlalchemy.dialects import sqlite

_ROWS_AT_ONCE = 5000


def write_rows(
    connection: Connection,
    table: Table,
    rows: Iterable[Mapping[str, Any]],
    on_conflict_update: tuple[str, ...] = (),
) -> None:
    """Insert rows that each name every column. Those that exist get the given columns updated.

    Updating by way of an insert always goes through the primary key, so a step's cost cannot
    depend on whether the planner's statistics have caught up with a new test.
    """
    remaining = iter(rows)
    while chunk := list(islice(remaining, _ROWS_AT_ONCE)):
        if connection.dialect.name == "postgresql":
            # The driver spends more on a parameter than the server does on a row, so send one.
            statement = _insert_from_json(table, on_conflict_update)
            connection.exec_driver_sql(statement, (orjson.dumps(chunk).decode(),))
        else:
            connection.execute(_sqlite_insert(table, on_conflict_update), chunk)


@cache
def _insert_from_json(table: Table, update: tuple[str, ...]) -> str:
    insert = f"INSERT INTO {table} SELECT * FROM json_populate_recordset(NULL::{table}, %s)"
    if not update:
        return insert
    key = ", ".join(column.name for column in table.primary_key)
    changes = ", ".join(f"{name} = excluded.{name}" for name in update)
    return f"{insert} ON CONFLICT ({key}) DO UPDATE SET {changes}"


@cache
def _sqlite_insert(table: Table, update: tuple[str, ...]) -> Executable:
    insert = sqlite.insert(table)
    if not update:
        return insert
    changes = {name: insert.excluded[name] for name in update}
    return insert.on_conflict_do_update(index_elements=table.primary_key, set_=changes)
