"""A bare HTTP client for load. A general one would use more CPU than the service it drives."""

import asyncio
import re
from contextlib import asynccontextmanager

import orjson

_LENGTH = re.compile(rb"content-length: (\d+)")


@asynccontextmanager
async def connect(port, key):
    """Yields `post(path, body)`, which returns the reply's JSON and raises unless it is a 2xx."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    headers = f"host: localhost\r\nauthorization: Bearer {key}\r\ncontent-type: application/json"

    async def post(path, body):
        content = orjson.dumps(body)
        head = f"POST {path} HTTP/1.1\r\n{headers}\r\ncontent-length: {len(content)}\r\n\r\n"
        writer.write(head.encode() + content)
        reply_head = await reader.readuntil(b"\r\n\r\n")
        reply = await reader.readexactly(int(_LENGTH.search(reply_head)[1]))
        if not reply_head.startswith(b"HTTP/1.1 2"):
            raise RuntimeError(f"{path}: {reply.decode()}")
        return orjson.loads(reply)

    try:
        yield post
    finally:
        writer.close()
