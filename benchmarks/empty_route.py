"""The yardstick: a FastAPI route that does nothing."""

from fastapi import FastAPI

app = FastAPI()


@app.get("/health")
@app.post("/empty")
async def empty() -> dict[str, str]:
    return {"status": "ok"}
