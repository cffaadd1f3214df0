from contextlib import nullcontext

import pytest

from tests.conftest import in_process
from tests.reports.programme import run_programme
from tests.support.api import admin_key
from tests.support.postgres import new_database


@pytest.fixture(scope="package", params=["sqlite", "postgres"])
def programme(request, tmp_path_factory):
    """Shared, so tests leave its test and its bank as they are."""
    if request.param == "postgres":
        empty = new_database(request.getfixturevalue("postgres_server_url"))
    else:
        empty = nullcontext(f"sqlite:///{tmp_path_factory.mktemp('reports') / 'thetaline.db'}")
    with empty as url, in_process(url, admin_key(url)) as api:
        yield run_programme(api, url)
