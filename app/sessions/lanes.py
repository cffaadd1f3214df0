"""Gathers the requests that arrive while a batch is running into the next batch."""

import asyncio
from collections.abc import Callable, Sequence, Sized
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, TypeVar

from app.errors import Unavailable

Request = TypeVar("Request")
Reply = TypeVar("Reply")

MAX_BATCH = 256
MAX_WAITING = 10_000


class Lanes(Generic[Request, Reply]):
    """A lane runs one batch at a time, in a thread, and never waits for another lane.

    `run(lane, requests)` returns a reply or an exception for each request.
    """

    def __init__(
        self, run: Callable[[str, list[Request]], Sequence[Reply | Exception]], threads: int
    ) -> None:
        self._run = run
        self._threads = ThreadPoolExecutor(threads, thread_name_prefix="lane")
        self._queues: dict[str, list[tuple[Request, asyncio.Future[Reply]]]] = {}
        self._drains: set[asyncio.Task[None]] = set()
        self._waiting = 0

    def submit(self, lane: str, request: Request) -> asyncio.Future[Reply]:
        if self._waiting >= MAX_WAITING:
            raise Unavailable("Too many requests are waiting. Send the same one again shortly.")
        if lane not in self._queues:
            self._queues[lane] = []
            drain = asyncio.create_task(self._drain(lane))
            self._drains.add(drain)
            drain.add_done_callback(self._drains.discard)
        future: asyncio.Future[Reply] = asyncio.get_running_loop().create_future()
        self._queues[lane].append((request, future))
        self._waiting += 1
        return future

    async def close(self) -> None:
        await asyncio.gather(*self._drains)
        self._threads.shutdown()

    async def _drain(self, lane: str) -> None:
        loop, queue = asyncio.get_running_loop(), self._queues[lane]
        while queue:
            await _stragglers(queue)
            batch, queue[:MAX_BATCH] = queue[:MAX_BATCH], []
            requests = [request for request, _ in batch]
            try:
                replies = await loop.run_in_executor(self._threads, self._run, lane, requests)
            except Exception as error:
                # It is the lane's, so those behind would only wait their turn to meet it too.
                batch, queue[:] = batch + queue, []
                replies = [error] * len(batch)
            self._waiting -= len(batch)
            for (_, future), reply in zip(batch, replies, strict=True):
                if future.cancelled():
                    continue
                if isinstance(reply, Exception):
                    future.set_exception(reply)
                else:
                    future.set_result(reply)
        del self._queues[lane]


async def _stragglers(queue: Sized) -> None:
    """Waits while requests keep arriving, since a batch costs as much as twenty more steps in it.

    A request takes a few turns of the event loop to get from its socket to the queue. With nothing
    else to do, those turns take microseconds.
    """
    counted = 0
    while counted < len(queue) < MAX_BATCH:
        counted = len(queue)
        for _ in range(4):
            await asyncio.sleep(0)
