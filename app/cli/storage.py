"""The database, for the commands that need one."""

from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import ValidationError
from sqlalchemy.exc import DBAPIError

from app.db.database import Database
from app.db.migrate import migrate
from app.errors import Invalid, Unavailable, validation_causes
from app.settings import Settings


@contextmanager
def migrated_database() -> Iterator[Database]:
    try:
        database = Database(Settings().database_url)
    except ValidationError as error:
        causes = [f"THETALINE_{cause}" for cause in validation_causes(error.errors())]
        raise Invalid.listing("The environment was refused", causes) from None
    try:
        migrate(database)
        yield database
    except DBAPIError as error:
        raise Unavailable(f"Cannot use the database {database.description}: {error.orig}") from None
    finally:
        database.engine.dispose()
