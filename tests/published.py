"""Published banks and responses. They are other people's data, so they stay outside the project."""

import os
from pathlib import Path

import pytest

_BESIDE_THE_CHECKOUT = Path(__file__).parents[2] / "shared" / "data" / "published"
FOLDER = Path(os.environ.get("THETALINE_PUBLISHED_DATA", _BESIDE_THE_CHECKOUT))


def published(name):
    if not (FOLDER / name).exists():
        pytest.skip("published data not found; set THETALINE_PUBLISHED_DATA to its folder")
    return FOLDER / name
