from contextlib import ExitStack, contextmanager

import httpx2
import psycopg
import pytest

from tests.faults.load import LENGTH, Load, eventually
from tests.faults.proxy import Proxy
from tests.support.api import Api, admin_key, ladder
from tests.support.needs import require
from tests.support.postgres import Postgres, find_binaries, new_database
from tests.support.server import serving


@pytest.fixture(scope="session")
def postgres():
    """With durable commits, and the tests' own to kill."""
    require(find_binaries(), "PostgreSQL's server")
    with Postgres(durable=True) as server:
        yield server


@pytest.fixture(autouse=True, scope="module")
def quiet_logs():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("THETALINE_LOG_LEVEL", "warning")
        yield


class Site:
    """A database with a key, and a proxy through which its services reach it."""

    def __init__(self, stack, postgres):
        self._stack = stack
        self.url = stack.enter_context(new_database(postgres.url))
        self.key = admin_key(self.url)
        self.proxy = stack.enter_context(Proxy(postgres.port))

    def serve(self, *arguments, **options):
        url = self.proxy.in_front_of(self.url)
        return self._stack.enter_context(serving(url, *arguments, **options))

    def api(self, server):
        return self._stack.enter_context(calling(server, self.key))

    def load(self, *servers, **options):
        test_id = new_test(self.api(servers[0]))
        return Load(self.key, test_id, *(server.port for server in servers), **options)

    def scalar(self, statement):
        with psycopg.connect(self.url) as connection:
            return connection.execute(statement).fetchone()[0]

    @contextmanager
    def locking(self, test_id):
        with psycopg.connect(self.url) as connection:
            connection.execute("SELECT FROM tests WHERE id = %s FOR UPDATE", [test_id])
            yield

    def has_a_lock_wait(self):
        return self.scalar("SELECT count(*) FROM pg_locks WHERE locktype = 'tuple'")


@contextmanager
def calling(server, key):
    with httpx2.Client(base_url=server.url, trust_env=False, timeout=90) as client:
        yield Api(client, key)


def new_test(api):
    """Its bank is small enough that K moves and rules are bent. It outwaits an earlier fault."""

    def make(path, **body):
        def attempt():
            response = api.request("POST", path, json={"name": "faults", **body})
            return response.status_code != 503 and response.raise_for_status().json()["id"]

        return eventually(attempt)

    bank_id = make("/banks", items=ladder(30))
    return make("/tests", bank_id=bank_id, design={"length": LENGTH}, seed=1)


@pytest.fixture
def site(postgres):
    with ExitStack() as stack:
        yield Site(stack, postgres)
