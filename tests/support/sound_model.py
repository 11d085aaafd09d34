"""Servers for the doctors to find nothing wrong with."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.model_server import answer, look


def sound(body):
    """A turn that passes each of the probe's trials."""
    return look() if "tools" in body else answer("word " * 16, usage=(30, 16))


@contextmanager
def listing_server(*names, before_answering=lambda: None):
    """The address of a server that only lists models."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            before_answering()
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"data": [{"id": name} for name in names]}).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()
