import os

import pytest


def require(found, what):
    """What was found. Without it the test is skipped, or fails if CI is set."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")
    return found
