"""Loaded by Schemathesis. Points most of its requests at real things, and notes what succeeds."""

import os
from collections import Counter
from pathlib import Path

import httpx2
import schemathesis

from tests.openapi.stage import Stage, with_values
from tests.support.api import Api

api = Api(httpx2.Client(base_url=os.environ["URL"], trust_env=False, timeout=60), os.environ["KEY"])
stage = Stage(api)
sent = Counter()


def operation_id(case):
    return case.operation.definition.raw["operationId"]


@schemathesis.hook
def before_call(_context, case, _options):
    name = operation_id(case)
    sent[name] += 1
    # Schemathesis reuses ids that it has seen, and must not revoke the key that it calls with.
    if sent[name] % 5 or name == "revoke_key":
        values = stage.values(name)
        if case.meta and case.meta.phase.name == "stateful" and name != "revoke_key":
            # These paths follow from earlier replies, and the checks rely on that.
            values = {k: v for k, v in values.items() if k not in (case.path_parameters or {})}
        for part in ("path_parameters", "query", "body"):
            data = getattr(case, part)
            if (real := with_values(data, values)) != data:
                setattr(case, part, real)


@schemathesis.hook
def after_call(_context, case, response):
    with Path("statuses.log").open("a") as log:
        print(operation_id(case), response.status_code, file=log)
    if operation_id(case) in ("submit_simulation", "cancel_simulation"):
        # Left to run, they would take the processor from everything that follows.
        for job in api.get("/simulations", limit=3)["items"]:
            if job["status"] in ("queued", "running"):
                api.request("POST", f"/simulations/{job['id']}/cancel")
