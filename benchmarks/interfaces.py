"""How long everyday jobs take through the API and the command line, on small and large inputs.

    uv run python -m benchmarks.interfaces

Each time is the wall clock's, and the second of two runs unless it says otherwise.
"""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.rig import Rig, as_csv, drawn_bank, rig, section_for
from tests.support.server import thetaline

SIZES = {480: 100, 10_000: 10_000, 100_000: 100_000}
"""Items in the bank, and examinees in the response file."""


def seconds(job: Callable[[], object]) -> float:
    started = time.perf_counter()
    job()
    return time.perf_counter() - started


def run(*arguments: object, database_url: str = "") -> None:
    thetaline(*map(str, arguments), database_url=database_url).check_returncode()


def times(service: Rig, folder: Path, items: int, examinees: int) -> dict[str, float]:
    api, bank = service.api, drawn_bank(items)
    bank_file, answers, design = (folder / name for name in ("b.csv", "r.csv", "design.json"))
    bank_file.write_text(as_csv(bank))
    design.write_text('{"length": 30}')
    scores = np.random.default_rng(0).integers(2, size=(examinees, 30))
    header = ",".join(item["id"] for item in bank[:30])
    np.savetxt(answers, scores, "%d", ",", header=header, comments="")

    def upload() -> str:
        return str(api.post("/banks", files={"file": ("b.csv", bank_file.read_bytes())})["id"])

    def read(path: str) -> Callable[[], object]:
        return lambda: api.request("GET", path).raise_for_status()

    found = {"Upload CSV, first time": seconds(upload)}
    bank_id = upload()
    test_id = api.test(bank_id, length=30)
    found["First session of a test"] = seconds(lambda: api.start(test_id))
    unstarted = f"/tests/{api.test(bank_id, length=30)}/strata"
    strata, form = api.get(unstarted), {"file": ("r.csv", answers.read_bytes())}
    section = f"/ims/cat/v1p0/sections/{section_for(api, test_id)}"
    jobs: dict[str, Callable[[], object]] = {
        "Upload CSV": upload,
        "Upload JSON": lambda: api.bank(bank),
        "Read 1,000 items": read(f"/banks/{bank_id}/items?limit=1000"),
        "Export the bank": read(f"/banks/{bank_id}/export"),
        "Make a test": lambda: api.test(bank_id, length=30),
        "Read strata": read(unstarted),
        "Override strata": lambda: api.request("PUT", unstarted, json=strata).raise_for_status(),
        "Exposure report": read(f"/tests/{test_id}/exposure"),
        "Withdraw an item": lambda: api.post(f"/banks/{bank_id}/withdrawals", {"item_id": "I1"}),
        "Score a file": lambda: api.request(
            "POST", f"/banks/{bank_id}/scores?format=csv", files=form
        ).raise_for_status(),
        "1EdTech: read a section": read(section),
        "thetaline --help": lambda: run("--help"),
        "thetaline keys list": lambda: run("keys", "list", database_url=service.postgres.url),
        "thetaline banks check": lambda: run("banks", "check", bank_file),
        "thetaline score": lambda: run("score", bank_file, answers),
        "thetaline simulate, 200 examinees": lambda: run(
            "simulate", bank_file, "--design", design, "--examinees", 200, "--seed", 1
        ),
    }
    return found | {name: [seconds(job), seconds(job)][1] for name, job in jobs.items()}


def main() -> None:
    with rig() as service, tempfile.TemporaryDirectory() as folder:
        columns = [times(service, Path(folder), *size) for size in SIZES.items()]
    print(f"{'Seconds, by items in the bank':36}", *(f"{items:9,}" for items in SIZES))
    for name in columns[0]:
        print(f"{name:36}", *(f"{column[name]:9.2f}" for column in columns))


if __name__ == "__main__":
    main()
