"""Delivers one test: python deliver.py TEST_ID ATTEMPT_ID"""

import json
import os
import random
import sys
import time
from collections.abc import Callable
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

URL = os.environ["THETALINE_URL"]
KEY = os.environ["THETALINE_KEY"]
TIMEOUT_SECONDS = float(os.environ.get("TIMEOUT_SECONDS", "10"))
PATIENCE_SECONDS = float(os.environ.get("PATIENCE_SECONDS", "120"))

Json = dict[str, Any]


def send(path: str, body: Json | None = None, headers: dict[str, str] | None = None) -> Json:
    """Repeats the very same request until it succeeds, is refused, or patience runs out."""
    ours = {"Authorization": f"Bearer {KEY}", "Content-Type": "application/json"}
    content = json.dumps(body).encode() if body else None
    request = Request(URL + path, content, ours | (headers or {}))
    give_up, backoff = time.monotonic() + PATIENCE_SECONDS, 0.1
    while True:
        try:
            with urlopen(request, timeout=TIMEOUT_SECONDS) as response:
                step: Json = json.load(response)
                return step
        except (OSError, HTTPException) as error:  # a status, a timeout or a broken connection
            wait = random.uniform(0, backoff)  # so that clients do not all come back at once
            if isinstance(error, HTTPError):
                if error.code not in (429, 502, 503, 504):
                    error.add_note(error.read().decode())
                    raise
                retry_after = error.headers.get("Retry-After", "")
                wait += int(retry_after) if retry_after.isdigit() else 0
            if time.monotonic() + wait > give_up:
                raise
        time.sleep(wait)
        backoff = min(2 * backoff, 5)


def deliver(test_id: str, attempt_id: str, ask: Callable[[Json], int]) -> Json:
    """Run again with the same `attempt_id`, it takes up the same session where it stands."""
    step = send("/sessions", {"test_id": test_id}, {"Idempotency-Key": attempt_id})
    path = f"/sessions/{step['id']}/next-item"
    while item := step["item"]:
        answer = {"item_id": item["id"], "score": ask(item)}
        try:
            step = send(path, answer)
        except HTTPError as error:
            if error.code != 409:
                raise
            step = send(path)  # it was answered elsewhere, or the session has ended
    return step


def ask_at_terminal(item: Json) -> int:
    return int(input(f"Score for {item['id']}: "))


if __name__ == "__main__":
    print(json.dumps(deliver(sys.argv[1], sys.argv[2], ask_at_terminal)))
