"""Durable next-item steps a second, beside an empty FastAPI route in the same run.

    uv run python -m benchmarks.delivery

Both run on one uvicorn worker. The steps go to a private PostgreSQL with durable commits, with
keys checked. The load comes from this process, on loopback.
"""

import argparse
import asyncio
import json
import random
import statistics
import sys
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

import httpx2
import numpy as np
import uvloop

from tests.support.api import Api, admin_key
from tests.support.connection import connect
from tests.support.postgres import Postgres
from tests.support.server import Server, free_port, running, serving

Post = Callable[[str, object], Awaitable[Any]]
Client = Callable[[Post], Awaitable[None]]


@dataclass(frozen=True)
class Rates:
    per_second: float
    per_cpu_second: float
    p99_ms: float


def measure(server: Server, key: str, client: Client, clients: int, seconds: float) -> Rates:
    """Each client sends its next request as soon as it has the last reply."""
    latencies: list[float] = []

    async def run(until: float) -> None:
        async with connect(server.port, key) as post:

            async def timed(path: str, body: object) -> Any:
                sent = time.perf_counter()
                if sent > until:
                    raise TimeoutError
                reply = await post(path, body)
                latencies.append(time.perf_counter() - sent)
                return reply

            try:
                while True:
                    await client(timed)
            except TimeoutError:
                return

    async def run_all() -> None:
        await asyncio.gather(*(run(started + seconds) for _ in range(clients)))

    started, cpu_before = time.perf_counter(), sum(server.process.cpu_times()[:2])
    uvloop.run(run_all())
    elapsed, cpu = time.perf_counter() - started, sum(server.process.cpu_times()[:2]) - cpu_before
    p99 = float(np.quantile(latencies, 0.99))
    return Rates(len(latencies) / elapsed, len(latencies) / cpu, 1000 * p99)


async def call_empty_route(post: Post) -> None:
    await post("/empty", {"item_id": "I001", "score": 1})


def examinee(api: Api, bank_id: str, test_ids: list[str]) -> Client:
    """Takes a whole test, answering as the model says. Its start counts as a step."""
    count = api.get(f"/banks/{bank_id}")["item_count"]
    pages = (
        api.get(f"/banks/{bank_id}/items", limit=1000, offset=n) for n in range(0, count, 1000)
    )
    items = {item["id"]: item for page in pages for item in page["items"]}
    dimensions = len(next(iter(items.values()))["slopes"])

    async def take_test(post: Post) -> None:
        theta = [random.gauss() for _ in range(dimensions)]
        step = await post("/sessions", {"test_id": random.choice(test_ids)})
        while step["item"]:
            item = items[step["item"]["id"]]
            z = sum(map(float.__mul__, theta, item["slopes"])) + item["intercepts"][0]
            answer = {"item_id": item["id"], "score": int(random.random() * (1 + 2.718**-z) < 1)}
            step = await post(f"/sessions/{step['id']}/next-item", answer)

    return take_test


def drawn_bank(size: int, dimensions: int) -> list[dict[str, Any]]:
    """Drawn as in the MSTR-IE paper."""
    generator = np.random.default_rng(0)
    slopes = 1.7 * generator.uniform(0, 1.3, (size, dimensions))
    intercepts = -generator.uniform(-1.3, 1.3, size) * slopes.sum(axis=1)
    return [
        {"id": f"I{n}", "slopes": a, "intercepts": [d]}
        for n, (a, d) in enumerate(zip(slopes.tolist(), intercepts.tolist(), strict=True))
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clients", type=int, default=64)
    parser.add_argument("--seconds", type=float, default=5, help="for each round of each server")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--items", type=int, default=480)
    parser.add_argument("--dimensions", type=int, default=2)
    parser.add_argument("--tests", type=int, default=1)
    parser.add_argument("--design", type=json.loads, default={"length": 30})
    options = parser.parse_args()

    port = free_port()
    uvicorn = f"-m uvicorn benchmarks.empty_route:app --port {port} --log-level warning".split()
    with (
        Postgres(durable=True) as postgres,
        running([sys.executable, *uvicorn], port) as yardstick,
        serving(postgres.url) as service,
        httpx2.Client(base_url=service.url, trust_env=False, timeout=120) as http,
    ):
        api = Api(http, admin_key(postgres.url))
        bank_id = api.bank(drawn_bank(options.items, options.dimensions))
        test_ids = [api.test(bank_id, seed=None, **options.design) for _ in range(options.tests)]
        key = api.as_role("delivery").key
        loads = {
            "empty route": (yardstick, key, call_empty_route, options.clients),
            "durable step": (service, key, examinee(api, bank_id, test_ids), options.clients),
        }
        for load in loads.values():
            measure(*load, seconds=2)  # warms caches
        rounds = [
            [measure(*load, options.seconds) for load in loads.values()]
            for _ in range(options.rounds)
        ]
        memory = service.process.memory_info().rss / 2**20

    print(f"{'median':14}{'a second':>10}{'a CPU-second':>14}{'p99 ms':>9}")
    medians = []
    for name, results in zip(loads, zip(*rounds, strict=True), strict=True):
        columns = zip(*(vars(rates).values() for rates in results), strict=True)
        medians.append(rates := Rates(*map(statistics.median, columns)))
        print(f"{name:14}{rates.per_second:10,.0f}{rates.per_cpu_second:14,.0f}{rates.p99_ms:9.1f}")
    empty, step = medians
    by_clock, by_cpu = (
        step.per_second / empty.per_second,
        step.per_cpu_second / empty.per_cpu_second,
    )
    print(f"{'step / empty':14}{by_clock:10.0%}{by_cpu:14.0%}\nworker memory: {memory:.0f} MB")


if __name__ == "__main__":
    main()
