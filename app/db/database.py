"""Connections and transactions."""

import sqlite3
import time
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import orjson
from sqlalchemy import URL, Connection, Engine, create_engine, event, exc, func, make_url, select

from app.errors import Invalid

POOL_SIZE = 10
_SQLITE_WAIT_SECONDS = 30

# What the drivers raise when the database is down, unreachable or too busy.
OUTAGES = (exc.OperationalError, exc.InterfaceError, exc.TimeoutError)


class Database:
    def __init__(self, url: str) -> None:
        self.url = _parsed(url)
        if self.url.get_backend_name() == "sqlite":
            self.engine = _sqlite_engine(self.url)
            self._reader: Engine = self.engine
            self._writer: Engine = self.engine.execution_options(begin="BEGIN IMMEDIATE")
        else:
            self.engine = self._writer = _postgresql_engine(self.url)
            self._reader = self.engine.execution_options(isolation_level="REPEATABLE READ")

    @property
    def description(self) -> str:
        """Where it is, with no password."""
        if self.url.get_backend_name() == "sqlite":
            return f"{self.url.database} (SQLite)"
        return str(self.url.set(drivername="postgresql").difference_update_query(["password"]))

    def read(self) -> AbstractContextManager[Connection]:
        """A transaction in which every query sees the same moment."""
        return self._reader.begin()

    def write(self) -> AbstractContextManager[Connection]:
        """A transaction that commits durably when its block ends without an error."""
        return self._writer.begin()

    def __reduce__(self) -> tuple[Any, ...]:
        # Sent to another process, it opens its own connections, once.
        return _shared, (self.url.render_as_string(hide_password=False),)


@cache
def _shared(url: str) -> Database:
    return Database(url)


def lock_name(connection: Connection, name: str) -> None:
    """Hold `name` until the write transaction ends. On SQLite that transaction is already alone."""
    if connection.dialect.name == "postgresql":
        connection.execute(select(func.pg_advisory_xact_lock(func.hashtextextended(name, 0))))


def _parsed(text: str) -> URL:
    remedy = "THETALINE_DATABASE_URL must look like postgresql://USER@HOST/NAME or sqlite:///FILE."
    try:
        url = make_url(text)
    except (exc.ArgumentError, ValueError):
        raise Invalid(remedy) from None
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise Invalid(remedy)
    return url


def _engine(url: URL, **connect_args: object) -> Engine:
    return create_engine(
        url,
        connect_args=connect_args,
        pool_size=POOL_SIZE,
        max_overflow=POOL_SIZE,
        pool_timeout=5,
        json_serializer=lambda value: orjson.dumps(value).decode(),
        json_deserializer=orjson.loads,
        hide_parameters=True,  # errors are logged, and parameters hold examinees' ids
    )


def _postgresql_engine(url: URL) -> Engine:
    # PgBouncer in transaction mode cannot keep prepared statements.
    return _engine(url, prepare_threshold=None, connect_timeout=3, client_encoding="utf8")


def _sqlite_engine(url: URL) -> Engine:
    engine = _engine(url, timeout=_SQLITE_WAIT_SECONDS, isolation_level=None)

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _record: object) -> None:
        _enable_write_ahead_log(connection)
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA foreign_keys = ON")

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        connection.exec_driver_sql(connection.get_execution_options().get("begin", "BEGIN"))

    return engine


def _enable_write_ahead_log(connection: sqlite3.Connection) -> None:
    """On a new file this one statement fails at once, rather than waits, if another is at it."""
    give_up = time.monotonic() + _SQLITE_WAIT_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorname != "SQLITE_BUSY" or time.monotonic() > give_up:
                raise
            time.sleep(0.01)
