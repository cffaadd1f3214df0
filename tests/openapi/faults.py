"""A proxy in front of the service, which spoils the requests that it is told to."""

import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_FORWARDED = ("Authorization", "Content-Type", "Idempotency-Key")


class Exchange(BaseHTTPRequestHandler):
    def do_POST(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        fault = next(self.server.faults, no_fault)
        self.server.arrivals.append((fault, time.monotonic()))
        fault(self)

    do_GET = do_POST  # noqa: N815

    def forward(self, path=None, body=None):
        headers = {name: self.headers[name] for name in _FORWARDED if name in self.headers}
        return self.server.client.request(
            self.command, path or self.path, headers=headers, content=body or self.body
        )

    def reply(self, status, content, share=1, **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content[: int(len(content) * share)])

    def log_message(self, *_):
        pass


def no_fault(exchange):
    response = exchange.forward()
    exchange.reply(response.status_code, response.content)


def lost_request(exchange):
    pass


def lost_reply(exchange):
    exchange.forward()


def half_a_reply(exchange):
    response = exchange.forward()
    exchange.reply(response.status_code, response.content, share=0.5)


def silence(exchange):
    exchange.forward()
    exchange.rfile.read()  # until the client hangs up


def busy(exchange):
    exchange.reply(503, b"{}", **{"Retry-After": "1"})


def bad_gateway(exchange):
    exchange.forward()
    exchange.reply(502, b"<html>Bad Gateway</html>")


def answered_elsewhere(exchange):
    """Another window gets in first, and with a 0 where this one has a 1."""
    exchange.forward(body=exchange.body.replace(b"1}", b"0}"))
    no_fault(exchange)


def finished_elsewhere(exchange):
    exchange.forward(path=exchange.path.replace("next-item", "finish"))
    no_fault(exchange)


@contextmanager
def faulty_proxy(client, faults):
    """Each request meets the next fault. `arrivals` records which, and when."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Exchange) as proxy:
        proxy.client, proxy.faults, proxy.arrivals = client, iter(faults), []
        proxy.url = f"http://127.0.0.1:{proxy.server_port}"
        threading.Thread(target=proxy.serve_forever, args=(0.02,)).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
