"""What a worker keeps of a test between batches. The database stays the only truth."""

from sqlalchemy import Connection

from app.access.service import revoked_keys
from app.designs.stored import StoredTest, lock_test
from app.sessions.ledger import Ledger


class LiveTest:
    """Valid only between `lock` and the end of that transaction."""

    def __init__(self, stored: StoredTest) -> None:
        self.stored = stored
        self.revoked_keys: set[str] = set()
        self._edition: int | None = None
        self._ledgers: dict[int, Ledger] = {}

    def lock(self, connection: Connection) -> None:
        self.revision, edition, self.window_number, self.closed_at, revocations = lock_test(
            connection, self.stored.id
        )
        if revocations != len(self.revoked_keys):
            self.revoked_keys = revoked_keys(connection)
        if edition != self._edition:
            self.engine = self.stored.with_strata(connection)
            self.withdrawn = self.stored.withdrawn(connection)
            self.is_deliverable = not self.withdrawn.any() or self.engine.can_deliver(
                self.withdrawn
            )
            self._ledgers.clear()
            self._edition = edition

    def ledger(self, connection: Connection, window_number: int) -> Ledger:
        """As it stood when the lock was taken, plus this transaction's own changes."""
        if window_number not in self._ledgers:
            self._ledgers[window_number] = Ledger(self.stored.id, window_number, self.engine)
            self._ledgers[window_number].exposure.withdrawn = self.withdrawn
        ledger = self._ledgers[window_number]
        ledger.catch_up(connection, self.revision - 1)
        return ledger
