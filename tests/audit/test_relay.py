"""`audit mark` as an HTTP relay."""

import contextlib
import http.client
import http.server
import json
import socket
import subprocess
import threading
from urllib.parse import parse_qs, urlsplit

import pytest


class Echo(http.server.BaseHTTPRequestHandler):
    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_response(307)
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(json.dumps({
            "method": self.command, "target": self.path, "headers": dict(self.headers),
            "body": body.decode("latin-1"),
        }).encode())

    do_GET = do_POST = do_PUT = answer


@contextlib.contextmanager
def relay_to(audit, upstream):
    with audit.cli.start("audit", "mark", "--marks", audit.marks, "--listen", "127.0.0.1:0",
                         "--upstream", upstream, stdout=subprocess.PIPE) as process:
        try:
            address = urlsplit(process.stdout.readline().decode()).netloc
            with contextlib.closing(http.client.HTTPConnection(address)) as connection:
                yield connection
        finally:
            process.terminate()
    assert process.returncode == 0


@pytest.fixture
def relay(audit):
    with http.server.HTTPServer(("127.0.0.1", 0), Echo) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        with relay_to(audit, f"http://127.0.0.1:{server.server_port}/base/") as connection:
            yield connection
        server.shutdown()


def received(relay, *request, **options):
    relay.request(*request, **options)
    reply = relay.getresponse()
    assert (reply.status, reply.headers["Location"]) == (307, "/elsewhere")
    return json.load(reply)


def recorded(audit):
    lines = map(json.loads, audit.marks.read_text().splitlines())
    return {line["name"]: line.get("mark") for line in lines}


def test_a_json_body_is_marked_and_the_rest_arrives_as_sent(audit, relay):
    seen = received(relay, "PUT", "/a%2Fb/../c?job=x", iter([b'{"snap": {"ur', b'l": "/a/b"}}']),
                    {"Authorization": "Bearer t"})
    assert (seen["method"], seen["target"]) == ("PUT", "/base/a%2Fb/../c?job=x")
    assert seen["headers"]["Authorization"] == "Bearer t"
    assert recorded(audit) == {"job": None, "snap.url": json.loads(seen["body"])["snap"]["url"]}


def test_forms_and_queries_are_marked(audit, relay):
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    values = parse_qs(received(relay, "POST", "/", "url=%2Fa%2Fb&text=x+%26+y", form)["body"])
    values |= parse_qs(urlsplit(received(relay, "GET", "/done?size=1048576")["target"]).query)
    assert recorded(audit) == {name: value for name, [value] in values.items()}
    assert values["text"][0].startswith("x & y") and values["size"] != ["1048576"]


def test_a_binary_body_passes_unchanged_and_is_named(audit, relay):
    body = b"a=b\n" + bytes(range(256)) * 1000
    assert received(relay, "POST", "/upload", body)["body"].encode("latin-1") == body
    assert recorded(audit) == {"body of /upload": None}


def test_a_request_cannot_choose_the_upstream(relay):
    relay.request("GET", f"@{relay.host}:{relay.port}/")
    assert relay.getresponse().status == 400


def test_an_upstream_that_is_down_is_a_bad_gateway(audit):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with relay_to(audit, f"http://127.0.0.1:{closed.getsockname()[1]}") as relay:
            relay.request("POST", "/", "a=b")
            assert relay.getresponse().status == 502
