import pytest

from tests.console.pages import Console


@pytest.fixture
def console(quick_api):
    return Console(quick_api)
