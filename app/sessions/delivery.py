"""The one way in for anything that changes a session. It commits, then replies."""

import asyncio
import threading
from collections.abc import Sequence

import structlog
from anyio import to_thread
from cachetools import LRUCache
from sqlalchemy import select

from app import clock, ids
from app.access.roles import OPERATOR
from app.db.database import OUTAGES, POOL_SIZE, Database
from app.db.tables import IS_ACTIVE, sessions
from app.designs.stored import StoredTest, open_test
from app.errors import NotFound, Problem
from app.sessions.batch import Batch
from app.sessions.commands import Advance, Command, Start
from app.sessions.lanes import Lanes
from app.sessions.live_test import LiveTest
from app.sessions.schemas import Step
from app.sessions.session import Session

_EXPIRED_AT_ONCE = 1000

log = structlog.get_logger()


class Delivery:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._lanes = Lanes(self._run, threads=POOL_SIZE)
        self._live: LRUCache[str, LiveTest] = LRUCache(maxsize=512)
        self._live_lock = threading.Lock()

    async def submit(self, command: Command) -> Step:
        if isinstance(command, Start):
            return await self._lanes.submit(ids.checked("test", command.request.test_id), command)
        try:
            return await self._lanes.submit(ids.owning_test(command.session_id), command)
        except NotFound:  # also when it is the test's part of the id that is unknown
            raise ids.unknown("session", command.session_id) from None

    async def expire_overdue(self) -> None:
        """Any number of workers may do this at once: a session ends under its test's lock."""
        while overdue := await to_thread.run_sync(self._overdue):
            await asyncio.gather(*(self.submit(Advance(OPERATOR, id_)) for id_ in overdue))

    async def keep_expiring(self, every_seconds: float) -> None:
        while True:
            await asyncio.sleep(every_seconds)
            try:
                await self.expire_overdue()
            except Exception:
                log.exception("expiry_failed")

    async def close(self) -> None:
        await self._lanes.close()

    def _overdue(self) -> list[str]:
        query = select(sessions.c.id).where(IS_ACTIVE, sessions.c.expires_at <= clock.now())
        with self._database.read() as connection:
            return list(connection.scalars(query.limit(_EXPIRED_AT_ONCE)))

    def _run(self, test_id: str, commands: list[Command]) -> list[Step | Exception]:
        test = open_test(self._database, test_id)
        return [
            outcome.step(test.engine, command.caller) if isinstance(outcome, Session) else outcome
            for command, outcome in zip(commands, self._outcomes(test, commands), strict=True)
        ]

    def _outcomes(self, test: StoredTest, commands: list[Command]) -> Sequence[Session | Exception]:
        try:
            return self._commit(test, commands)
        except (Problem, *OUTAGES):
            raise
        except Exception:
            # Nothing was committed. One at a time, a fault stays with the request that has it, and
            # a start that raced another test's for its idempotency key finds the key taken.
            return [self._outcome_alone(test, command) for command in commands]

    def _outcome_alone(self, test: StoredTest, command: Command) -> Session | Exception:
        try:
            return self._commit(test, [command])[0]
        except Exception as error:
            return error

    def _commit(self, test: StoredTest, commands: list[Command]) -> list[Session | Problem]:
        # Taken out and put back only after the commit, so that a failure leaves no stale copy.
        with self._live_lock:
            live = self._live.pop(test.id, None) or LiveTest(test)
        with self._database.write() as connection:
            live.lock(connection)
            outcomes = Batch(connection, live, commands, clock.now()).run()
        with self._live_lock:
            self._live[test.id] = live
        return outcomes
