"""What an operator sees of a daemon: metrics, logs and readiness."""

import json
import re
import socket

import pytest
from prometheus_client.parser import text_string_to_metric_families

from harness import ROOT, SMALL, Client, Daemon, available_runtimes, wait_until

pytestmark = pytest.mark.one_runtime

ADMIN_TOKEN = "0123456789abcdef" * 2
FIELD = re.compile(r'(\w+)=("(?:[^"\\]|\\.)*"|[^\s"=]+)(?: |$)')


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    token_file = tmp_path_factory.mktemp("admin") / "token"
    token_file.write_text(ADMIN_TOKEN + "\n")
    flags = ["--metrics-listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0",
             "--admin-token-file", str(token_file)]
    with Daemon(available_runtimes()[0], flags=flags) as daemon:
        yield daemon


def listener(daemon, what, token=None):
    url = re.search(what + r" at (http://[\d.:]+)", daemon.log())[1]
    return Client(lambda: url, token)


class Scrape:
    """The metrics, as Prometheus's own client library reads them."""

    def __init__(self, daemon):
        self.text = listener(daemon, "metrics are").request("GET", "/metrics").ok().body.decode()
        self.samples = [
            sample for family in text_string_to_metric_families(self.text)
            for sample in family.samples
        ]

    def __call__(self, name, **labels):
        return sum(sample.value for sample in self.samples
                   if sample.name == name and labels.items() <= sample.labels.items())


def events(log):
    """Fails unless all of it is logfmt, with JSON's escapes."""
    parsed = []
    for line in log.split("\n")[:-1]:
        assert FIELD.sub("", line) == "", line
        fields = FIELD.findall(line)
        parsed.append({key: json.loads(text) if text[0] == '"' else text for key, text in fields})
        assert len(parsed[-1]) == len(fields) and {"time", "level", "msg"} <= parsed[-1].keys()
    return parsed


def test_only_the_operators_listeners_have_metrics(watched):
    assert watched.anonymous.request("GET", "/metrics").status == 404
    assert watched.api.request("GET", "/metrics").status == 404
    assert watched.operator.request("GET", "/metrics").status == 200
    statuses = [listener(watched, "admin API is", token).request("GET", "/metrics").status
                for token in (None, watched.api.token, ADMIN_TOKEN)]
    assert statuses == [401, 403, 200]


def test_the_metrics_listener_has_nothing_else_to_give(watched):
    served = watched.operator.get("/operator/routes")["routes"]
    for token in (None, watched.api.token, ADMIN_TOKEN):
        monitor = listener(watched, "metrics are", token)
        for route in served:
            response = monitor.request(route["method"], re.sub(r"[{}]", "", route["pattern"]))
            assert (response.status == 404) == (route["access"] not in ("public", "monitor"))


def test_the_metrics_follow_a_sandbox_through_its_life(watched):
    api = watched.new_project("metered")
    before = Scrape(watched)
    sandbox = api.create()
    sandbox.sh("head -c 1000000 /dev/urandom > file; sync")
    running = Scrape(watched)
    assert running("firsthand_sandboxes", project="metered") == 1
    assert running("firsthand_vcpus", project="metered") == SMALL["vcpus"]
    assert running("firsthand_memory_bytes", project="metered") == SMALL["memory"] * 2**20
    wait_until(lambda: Scrape(watched)("firsthand_overlay_bytes") >= 1e6, "the overlay's size")

    cpu_ms = sandbox.stop()["session"]["activeCpuDurationMs"]
    watched.cli("gc")
    after = Scrape(watched)

    def growth(name, **labels):
        return after(name, **labels) - before(name, **labels)

    assert after("firsthand_sandboxes", project="metered") == 0
    assert after("firsthand_stored_bytes", project="metered") >= 1e6
    assert growth("firsthand_start_duration_seconds_bucket", le="+Inf") == 1
    assert growth("firsthand_snapshot_duration_seconds_count") == 1
    assert growth("firsthand_collections_total") == 1
    assert growth("firsthand_sandbox_cpu_seconds_total") == pytest.approx(cpu_ms / 1000)
    assert growth("firsthand_http_requests_total", route="/v3/sandboxes", status="2xx") == 1
    assert growth("firsthand_start_failures_total") == 0
    assert sandbox.name not in after.text


def test_a_client_cannot_add_a_series(watched):
    def ask(word):
        watched.api.request("GET", f"/v2/sandboxes/{word}")
        watched.api.request(word.upper(), f"/{word}")
        Scrape(watched)
        return Scrape(watched)

    first, second = ask("one"), ask("two")
    assert len(first.samples) == len(second.samples)
    counts = [scrape("firsthand_http_requests_total", route="other") for scrape in (first, second)]
    assert counts[1] == counts[0] + 1


def test_the_manual_lists_exactly_the_metrics_that_there_are(watched):
    served = re.findall(r"^# TYPE (\w+)", Scrape(watched).text, re.M)
    manual = (ROOT / "docs/monitoring.md").read_text()
    assert set(re.findall(r"`((?:firsthand|process)_\w+)`", manual)) == set(served)


def test_a_draining_host_is_alive_and_not_ready(watched):
    def state():
        return [watched.anonymous.request("GET", path).status for path in ("/health", "/ready")
                ] + [Scrape(watched)("firsthand_ready")]

    assert state() == [200, 200, 1]
    watched.cli("node", "drain")
    assert state() == [200, 503, 0]
    watched.cli("node", "drain", "--undo")
    assert state() == [200, 200, 1]


def test_the_program_the_daemon_and_the_metrics_name_one_version(watched):
    version = watched.anonymous.get("/health")["version"]
    assert watched.cli("--version").stdout == f"firsthand {version}\n"
    assert Scrape(watched)("firsthand_info", version=version) == 1


def test_a_requests_id_finds_all_that_it_caused_in_the_log(watched):
    response = watched.api.request("POST", "/v3/sandboxes", {"resources": SMALL}).ok()
    *earlier, answer = [event for event in events(watched.log())
                        if event.get("request") == response.headers["X-Request-Id"]]
    assert any(response.json()["session"]["id"] in event["msg"] for event in earlier)
    assert answer.items() >= {"method": "POST", "path": "/v3/sandboxes", "status": "200",
                              "project": watched.api.project_id}.items()


def test_a_client_can_forge_neither_a_line_nor_a_field(watched):
    with watched.anonymous.connect() as stream:
        stream.sendall(b'GET /a"\\\x1b[2J\xff\x7flevel=error%0A' + b"\x01" * 4000
                       + b" HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n")
        reply = stream.makefile("rb").read().decode(errors="replace")
    request = re.search(r"X-Request-Id: (\S+)", reply)[1]
    (event,) = [event for event in events(watched.log()) if event.get("request") == request]
    assert event["level"] == "info" and event["status"] == "400"
    assert event["path"].startswith(r'/a"\\x1b[2J\xff\x7flevel=error%0A')


@pytest.mark.parametrize("shape", [[], ["--opaque"], ["--e2b"]])
def test_no_token_reaches_the_log_wherever_a_client_puts_it(watched, shape):
    token = watched.cli.json("token", "create", watched.api.project_name, *shape)["token"]
    client = watched.api.with_token(token)
    client.get("/v2/sandboxes")
    client.request("GET", f"/v2/sandboxes/{token}", query={"token": token})
    client.with_token(token[:-1]).request("GET", "/v2/sandboxes")
    watched.operator.request("DELETE", f"/operator/tokens/{token}")
    listener(watched, "admin API is", ADMIN_TOKEN).get("/operator/projects")
    log = watched.log()
    assert "[token]" in log
    for secret in (token, ADMIN_TOKEN):
        assert not any(secret[at:at + 24] in log for at in range(len(secret) - 23))


def test_a_service_manager_hears_when_it_is_ready_and_when_it_stops(new_daemon, tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(tmp_path / "notify"))
        manager.settimeout(120)
        daemon = new_daemon(env={"NOTIFY_SOCKET": str(tmp_path / "notify")}, busybox=False)
        assert manager.recv(64) == b"READY=1"
        daemon.stop()
        assert manager.recv(64) == b"STOPPING=1"
