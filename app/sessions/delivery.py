"""The one way in for anything that changes a session. It commits, then replies."""

import asyncio
import threading

import structlog
from anyio import to_thread
from cachetools import LRUCache
from sqlalchemy import select

from app import clock, ids
from app.access.roles import OPERATOR
from app.db.database import OUTAGES, POOL_SIZE, Database
from app.db.tables import IS_ACTIVE, sessions
from app.designs.stored import open_test
from app.errors import NotFound, Problem
from app.sessions.batch import Batch
from app.sessions.commands import Advance, Command, Start
from app.sessions.lanes import Lanes
from app.sessions.live_test import LiveTest
from app.sessions.schemas import Step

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
        try:
            return self._run_together(test_id, commands)
        except (Problem, *OUTAGES):
            raise
        except Exception as error:
            if len(commands) == 1:
                return [error]
        # Nothing was committed. Taking them one at a time keeps a fault to the request that has it.
        return [reply for command in commands for reply in self._run(test_id, [command])]

    def _run_together(self, test_id: str, commands: list[Command]) -> list[Step | Exception]:
        # Taken out and put back only after the commit, so that a failure leaves no stale copy.
        with self._live_lock:
            live = self._live.pop(test_id, None)
        live = live or LiveTest(open_test(self._database, test_id))
        with self._database.write() as connection:
            live.lock(connection)
            outcomes = Batch(connection, live, commands, clock.now()).run()
        with self._live_lock:
            self._live[test_id] = live
        return [
            outcome if isinstance(outcome, Problem) else outcome.step(live.engine, command.caller)
            for command, outcome in zip(commands, outcomes, strict=True)
        ]
