"""`audit mark` as an HTTP relay."""

import contextlib
import email
import gzip
import http.client
import json
import re
import socket
import ssl
import subprocess
import zlib
from urllib.parse import parse_qs, urlsplit
from xml.etree import ElementTree

import grpc
import pytest
import requests
import yaml

from audit import servers

WORD = "fh[a-z2-7]{12}"


def echo(request):
    return 307, json.dumps({"method": request.command, "target": request.path,
                            "headers": dict(request.headers),
                            "body": request.body.decode("latin-1")}).encode()


@contextlib.contextmanager
def relay_to(audit, upstream, *flags):
    with (audit.relay(upstream, *flags) as url,
          contextlib.closing(http.client.HTTPConnection(urlsplit(url).netloc)) as connection):
        yield connection


@pytest.fixture
def relay(audit, request):
    with (servers.http_server(echo) as upstream,
          relay_to(audit, f"{upstream}/base/", *getattr(request, "param", [])) as connection):
        yield connection


def received(relay, *request, **options):
    relay.request(*request, **options)
    reply = relay.getresponse()
    assert (reply.status, reply.headers["Location"]) == (307, "/elsewhere")
    seen = json.load(reply)
    return {**seen, "bytes": seen["body"].encode("latin-1")}


def test_a_body_and_the_query_beside_it_are_marked_and_the_rest_arrives_as_sent(audit, relay):
    seen = received(relay, "PUT", "/a%2Fb/../c?job=x", iter([b'{"snap": {"ur', b'l": "/a/b"}}']),
                    {"X-Worker": "w1"})
    marks = audit.recorded()
    assert (seen["method"], seen["target"]) == ("PUT", f"/base/a%2Fb/../c?job={marks['job']}")
    assert seen["headers"]["X-Worker"] == "w1"
    assert json.loads(seen["body"]) == {"snap": {"url": marks["snap.url"]}}


def test_forms_and_queries_are_marked(audit, relay):
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    values = parse_qs(received(relay, "POST", "/", "url=%2Fa%2Fb&text=x+%26+y", form)["body"])
    values |= parse_qs(urlsplit(received(relay, "GET", "/done?size=1048576")["target"]).query)
    assert audit.recorded() == {name: value for name, [value] in values.items()}
    assert values["text"][0].startswith("x & y") and values["size"] != ["1048576"]


PATH = "/api/v1/jobs/job-4711/log"
HEADERS = {"X-Worker": "w1", "Authorization": "Bearer t", "cookie": "a=b", "Accept": "text/xml"}


def test_headers_and_paths_are_only_named_unless_they_are_asked_for(audit, relay):
    seen = received(relay, "GET", PATH, headers=HEADERS)
    assert seen["target"] == "/base" + PATH and HEADERS.items() <= seen["headers"].items()
    reasons = audit.reasons()
    assert "--headers" in reasons["header.x-worker"] and "--paths" in reasons["path.jobs"]
    assert "route" in reasons["path.5"]


@pytest.mark.parametrize("relay", [["--headers", "--paths"]], indirect=True)
def test_headers_and_ids_in_paths_are_marked_on_request_but_never_credentials(audit, relay):
    seen = received(relay, "GET", PATH, headers=HEADERS)
    marks = {name: mark for name, mark in audit.recorded().items() if mark}
    assert seen["target"] == f"/base/api/v1/jobs/{marks.pop('path.jobs')}/log"
    assert {**HEADERS, "X-Worker": marks.pop("header.x-worker")}.items() <= seen["headers"].items()
    assert marks == {} and {"header.authorization", "header.cookie"} <= set(audit.reasons())
    assert "Bearer" not in audit.marks.read_text()


@pytest.mark.parametrize("encoding, pack, unpack", [
    ("gzip", gzip.compress, gzip.decompress), ("deflate", zlib.compress, zlib.decompress),
    ("gzip", lambda data: gzip.compress(data[:5]) + gzip.compress(data[5:]), gzip.decompress)])
def test_a_compressed_body_is_marked_and_stays_compressed(audit, relay, encoding, pack, unpack):
    seen = received(relay, "POST", "/", pack(b'{"url": "/a/b"}'), {"Content-Encoding": encoding})
    assert json.loads(unpack(seen["bytes"])) == audit.recorded() != {"url": "/a/b"}


def test_a_body_that_says_it_is_yaml_needs_no_other_sign(audit, relay):
    seen = received(relay, "POST", "/", "  my key: a=b\n", {"Content-Type": "application/yaml"})
    assert yaml.safe_load(seen["body"]) == audit.recorded() != {"my key": "a=b"}


def test_each_part_of_a_multipart_body_is_marked_in_its_own_format(audit, relay):
    binary = bytes(range(256))
    fields = {"job": "a b", "meta": '{"k": "v"}'}
    sent = requests.Request("POST", "http://unused/", data=fields, files={
        "junit": ("j.xml", b'<testsuite name="s"/>', "text/xml", {"Content-Length": "21"}),
        "log": ("log.gz", gzip.compress(b"size=1048576\n")), "core": ("core", binary)}).prepare()
    seen = received(relay, "POST", "/", sent.body, sent.headers)
    message = email.message_from_bytes(
        f"Content-Type: {sent.headers['Content-Type']}\r\n\r\n".encode() + seen["bytes"])
    parts = message.get_payload()
    job, meta, junit, log, core = (part.get_payload(decode=True) for part in parts)
    marks = audit.recorded()
    assert not message.defects and job.decode() == marks["job"]
    assert json.loads(meta) == {"k": marks["meta.k"]}
    assert ElementTree.fromstring(junit).get("name") == marks["junit.testsuite.name"]
    assert re.fullmatch(rf"{WORD}\.xml", parts[2].get_filename())
    assert int(parts[2]["Content-Length"]) == len(junit)
    assert gzip.decompress(log).decode() == f"size={marks['log.size']}\n"
    assert core == binary and audit.reasons()["core"] == "not text"


GZIP = {"Content-Encoding": "gzip"}


@pytest.mark.parametrize("body, headers, why", [
    (b"a=b\n" + bytes(range(256)) * 1000, {}, "not text"),
    (gzip.compress(b"a=b\n" * 99, mtime=0)[:-9], GZIP, "cut short"),
    (gzip.compress(b"a=b\n" * 250_000, mtime=0) * 1000, GZIP, "more than 64 MiB"),
    (b"a=b", {"Content-Encoding": "br"}, "Content-Encoding"),
    (b"--x\r\n\r\na=b", {"Content-Type": "multipart/mixed; boundary=x"}, "well-formed parts"),
    (b"a=b", {"Content-Type": "multipart/mixed"}, "without a boundary"),
    (b"a=b", {"Content-Type": "application/grpc-web-text"}, "gRPC"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_a_body_that_is_not_understood_passes_unchanged_and_is_named(
        audit, relay, body, headers, why):
    assert received(relay, "POST", "/upload", body, headers)["bytes"] == body
    assert list(audit.recorded()) == ["body of /upload"]
    assert why in audit.reasons()["body of /upload"]


def test_a_client_of_grpc_or_tls_is_noticed(audit, tmp_path):
    with (open(tmp_path / "log", "w") as log, servers.http_server(echo) as upstream,
          audit.relay(upstream, stderr=log) as url):
        address = urlsplit(url)
        with (grpc.insecure_channel(address.netloc, [("grpc.enable_http_proxy", 0)]) as channel,
              pytest.raises(grpc.RpcError)):
            channel.unary_unary("/jobs.Jobs/Report")(b"", timeout=30)
        with (socket.create_connection((address.hostname, address.port)) as plain,
              pytest.raises(OSError)):
            ssl.create_default_context().wrap_socket(plain, server_hostname="localhost")
    assert list(audit.reasons()) == ["a gRPC or HTTP/2 connection", "a TLS connection"]
    assert "gRPC" in (tmp_path / "log").read_text()


def test_a_silent_connection_holds_up_no_other(relay):
    with socket.create_connection((relay.host, relay.port)):
        assert received(relay, "GET", "/")["target"] == "/base/"


def test_a_request_cannot_choose_the_upstream(relay):
    relay.request("GET", f"@{relay.host}:{relay.port}/")
    assert relay.getresponse().status == 400


def test_an_upstream_that_is_down_is_a_bad_gateway(audit):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with relay_to(audit, f"http://127.0.0.1:{closed.getsockname()[1]}") as relay:
            relay.request("POST", "/", "a=b")
            assert relay.getresponse().status == 502


def test_the_daemons_program_holds_none_of_the_audits_parsers(audit):
    def parsers_in(program):
        symbols = subprocess.check_output(["nm", program], text=True)
        return set(re.findall(r"\b(ledger_parse|mark_xml|state_read|yaml_parser_parse|redisFree)\b",
                              symbols))

    assert len(parsers_in(audit.cli.program.with_name("firsthand-audit"))) == 5
    assert parsers_in(audit.cli.program) == set()
