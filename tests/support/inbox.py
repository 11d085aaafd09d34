"""A local server that stands where a receiver of notices, or a collector of traces, would."""

import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

HANG = "hang"


@dataclass
class Letter:
    path: str
    headers: dict
    body: bytes
    status: object


class Inbox(ThreadingHTTPServer):
    """Answers with `status`, which a test may change, and with `reply_headers`."""

    def __init__(self, status=200):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.status, self.reply_headers, self.letters = status, {}, []
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.closed = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    @property
    def taken(self):
        return [letter for letter in self.letters if letter.status == 200]

    def __exit__(self, *_):
        self.closed.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body, status = self.rfile.read(int(self.headers["content-length"])), self.server.status
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.server.letters.append(Letter(self.path, headers, body, status))
        if status == HANG:
            self.server.closed.wait()
            return
        self.send_response(status)
        for name, value in ({"content-length": "0"} | self.server.reply_headers).items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass
