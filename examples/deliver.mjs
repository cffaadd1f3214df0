// Delivers one test: node deliver.mjs TEST_ID ATTEMPT_ID
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

const { THETALINE_URL, THETALINE_KEY, TIMEOUT_SECONDS = 10, PATIENCE_SECONDS = 120 } = process.env;

/** Repeats the very same request until it succeeds, is refused, or patience runs out. */
async function send(path, body, headers) {
  const ours = { Authorization: `Bearer ${THETALINE_KEY}`, "Content-Type": "application/json" };
  const request = new Request(THETALINE_URL + path, {
    method: body ? "POST" : "GET",
    headers: { ...ours, ...headers },
    body: JSON.stringify(body),
  });
  const giveUp = performance.now() + PATIENCE_SECONDS * 1000;
  for (let backoff = 100; ; backoff = Math.min(2 * backoff, 5000)) {
    let wait = Math.random() * backoff; // so that clients do not all come back at once
    try {
      const signal = AbortSignal.timeout(TIMEOUT_SECONDS * 1000);
      const response = await fetch(request.clone(), { signal });
      if (response.ok) return await response.json();
      wait += Number(response.headers.get("Retry-After")) * 1000 || 0;
      throw Object.assign(new Error(await response.text()), { status: response.status });
    } catch (error) {
      // A timeout or a broken connection has no status.
      const isRefusal = error.status && ![429, 502, 503, 504].includes(error.status);
      if (isRefusal || performance.now() + wait > giveUp) throw error;
    }
    await sleep(wait);
  }
}

/** Run again with the same `attemptId`, it takes up the same session where it stands. */
async function deliver(testId, attemptId, ask) {
  let step = await send("/sessions", { test_id: testId }, { "Idempotency-Key": attemptId });
  const path = `/sessions/${step.id}/next-item`;
  while (step.item) {
    const answer = { item_id: step.item.id, score: await ask(step.item) };
    try {
      step = await send(path, answer);
    } catch (error) {
      if (error.status !== 409) throw error;
      step = await send(path); // it was answered elsewhere, or the session has ended
    }
  }
  return step;
}

const terminal = createInterface({ input: process.stdin });
const lines = terminal[Symbol.asyncIterator]();

async function askAtTerminal(item) {
  process.stdout.write(`Score for ${item.id}: `);
  return JSON.parse((await lines.next()).value);
}

console.log(JSON.stringify(await deliver(process.argv[2], process.argv[3], askAtTerminal)));
terminal.close();
