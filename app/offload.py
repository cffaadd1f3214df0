"""Runs blocking work off the event loop, and heavy work out of the process.

A thread that computes holds the interpreter's lock, which would stall the worker's examinees.
"""

import os
from collections.abc import Callable
from functools import cache
from typing import TypeVar, TypeVarTuple

from anyio import to_process, to_thread
from threadpoolctl import threadpool_limits

T = TypeVar("T")
Args = TypeVarTuple("Args")

# Up to here a body is parsed in a few milliseconds, which is not worth a process.
SMALL_BODY_BYTES = 32_768


async def offload(function: Callable[[*Args], T], *args: *Args, heavy: bool) -> T:
    """When heavy, the function, its arguments and its result must all be picklable."""
    if heavy:
        return await to_process.run_sync(_politely, function, *args)
    return await to_thread.run_sync(function, *args)


def _politely(function: Callable[[*Args], T], *args: *Args) -> T:
    _yield_to_delivery()
    return function(*args)


@cache
def _yield_to_delivery() -> None:
    threadpool_limits(1)
    if os.name == "posix":
        os.nice(10)
