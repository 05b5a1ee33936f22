"""A web server on 127.0.0.1 that answers as a test tells it to, and contracts that read from it."""

import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

from tests.helpers import contract


@dataclass
class Answer:
    """`body` is bytes, text, or a value to send as JSON."""

    body: object = b""
    status: int = 200
    headers: dict = field(default_factory=dict)


@dataclass
class Asked:
    method: str
    path: str
    query: dict
    headers: object
    body: bytes
    target: str


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path, _, query = self.path.partition("?")
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        asked = Asked(self.command, path, dict(parse_qsl(query)), self.headers, sent, self.path)
        self.server.asked.append(asked)
        answer = self.server.answer(asked)
        answer = answer if isinstance(answer, Answer) else Answer(answer)
        body = answer.body if isinstance(answer.body, bytes | str) else json.dumps(answer.body)
        body = body.encode() if isinstance(body, str) else body
        self.send_response(answer.status)
        for name, value in {"Content-Length": len(body), **answer.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, *_):
        """Stays out of the output that tests search for secrets."""


class Site(ThreadingHTTPServer):
    """`answer` takes an `Asked`, and `asked` lists them all."""

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.asked = []
        self.serve([])

    def serve(self, *answers):
        """Give these answers in turn, and the last one ever after."""
        left = list(answers)
        self.answer = lambda _: left.pop(0) if len(left) > 1 else left[0]

    def handle_error(self, *_):
        """A client that has seen enough hangs up."""

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def contract(self, type="rest_api", path="/items", contract_fields=None, **source):
        settings = {"allow_private_network": True, "reviewed": ["HTTP_FILE", "SOURCE_AUTH", "NESTED_SHAPE"]}
        source = {"type": type, "url": self.url + path, **source}
        return contract(**{"source": source, "extensions": {"snowflake": settings}, **(contract_fields or {})})


def ids(*numbers):
    return [{"id": number} for number in numbers]
