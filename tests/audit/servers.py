"""Servers on loopback for the audit's tests."""

import contextlib
import http.server
import socket
import subprocess
import threading

import redis

from harness import wait_until


@contextlib.contextmanager
def redis_server(directory):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    # Debian's server is this program under another name, and its own package starts a service.
    with subprocess.Popen(["redis-server", "--port", str(port), "--bind", "127.0.0.1",
                           "--save", ""],
                          executable="redis-check-rdb", cwd=directory,
                          stdout=subprocess.DEVNULL) as server:
        def answers():
            assert server.poll() is None
            with contextlib.suppress(redis.ConnectionError), redis.Redis(port=port) as client:
                return client.ping()

        try:
            wait_until(answers, "Redis to answer")
            yield f"redis://127.0.0.1:{port}"
        finally:
            server.kill()


@contextlib.contextmanager
def http_server(answer):
    """`answer` takes the request, which has a `body`, and returns a status and a body."""
    class Handler(http.server.BaseHTTPRequestHandler):
        def handle_any(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, body = answer(self)
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.send_header("Content-Length", len(body))
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_POST = do_PUT = handle_any

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
