"""The metering: what projects have used, for any span, by tag, and through crashes."""

import csv
import io
import time

import pytest
from prometheus_client.parser import text_string_to_metric_families

from harness import Daemon, wait_until
from harness.storage import collect, sql
from harness.usage import added_up, burn, report, used_by
from harness.visits import route_of, visit
from harness.wall_clock import DAY, WallClock
from search.cpu_meter import cgroups_ms

pytestmark = pytest.mark.one_runtime

MINUTE_MS, HOUR_MS = 60_000, 3_600_000
HALT_GRACE_MS = 1500  # after its timeout, by which a guest is killed
FORMULAS = {"=1+1": "'=1+1", " @SUM(A1)": "' @SUM(A1)", 'a;-2,"b"': 'a;\'-2,"b"', "＋1": "'＋1",
            "plain-1": "plain-1"}


def stored(api):
    return api.get("/v1/project")["storedBytes"]


def by_tag(api, name, **query):
    return {row["tag"]: row for row in report(api, tag=name, **query)}


def test_the_rows_add_up_to_the_sessions_and_the_store_by_any_tag(daemon, new_project):
    api = new_project()
    red = api.create(name="red", tags={"team": "red", "run": "1"})
    red.sh("head -c 2000000 /dev/urandom >file")
    snapshot = red.snapshot()
    api.create(name="blue", tags={"team": "blue"}, resources={"vcpus": 2, "memory": 192}).stop()
    api.create(name="plain", persistent=False).stop()

    [total] = report(api)
    assert added_up([total]) == used_by(api.sessions()) and total["storedBytes"] == stored(api)
    teams = by_tag(api, "team")
    for team, name in (("red", "red"), ("blue", "blue"), (None, "plain")):
        assert added_up([teams[team]]) == used_by(api.sessions(name=name))
    assert teams["red"]["storedBytes"] > 2_000_000 > teams["blue"]["storedBytes"] > 0
    assert by_tag(api, "run").keys() == {"1", None}

    # A deleted snapshot leaves its tag at once, and the project when it is collected.
    red.delete()
    api.request("DELETE", f"/v2/sandboxes/snapshots/{snapshot['id']}")
    teams = by_tag(api, "team")
    assert teams["red"]["storedBytes"] == 0 and teams["red"]["sessions"] == 1
    assert sum(row["storedBytes"] for row in teams.values()) == stored(api)
    wait_until(lambda: collect(daemon) and stored(api) < 2_000_000, "a collection")
    assert report(api)[0]["storedBytes"] == stored(api)

    text = daemon.operator.request("GET", "/metrics").body.decode()
    metrics = {sample.name: sample.value for family in text_string_to_metric_families(text)
               for sample in family.samples if sample.labels.get("project") == api.project_name}
    assert [metrics[f"firsthand_metered_{name}_seconds_total"]
            for name in ("cpu", "vcpu", "memory_byte")] == pytest.approx(
        [total["cpuMs"] / 1000, total["vcpuMs"] / 1000, total["memoryMibMs"] * 2**20 / 1000])
    assert report(new_project()) == []


def test_no_cell_of_the_csv_is_a_formula(daemon, new_project):
    api = new_project()
    for value in FORMULAS:
        api.create(tags={"label": value}, persistent=False).stop()
    query = {"from": 0, "tag": "label", "format": "csv"}
    for client, path, more in ((api, "/v1/usage", {}),
                               (daemon.operator, "/operator/usage", {"project": api.project_name})):
        answer = client.request("GET", path, query={**query, **more}).ok()
        assert answer.headers["Content-Type"] == "text/csv; charset=utf-8"
        rows = list(csv.DictReader(io.StringIO(answer.body.decode(), newline="")))
        wanted = {FORMULAS[row["tag"]]: str(row["cpuMs"]) for row in report(api, tag="label")}
        assert {row["tag"]: row["cpuMs"] for row in rows} == wanted and len(wanted) == len(FORMULAS)
        assert {row.get("project") for row in rows} == {more.get("project")}


@pytest.mark.parametrize("query, cause", [
    ({"from": "yesterday"}, "`from` must be"), ({"to": "2027-02-30"}, "`to` must be"),
    ({"from": "1969-12-31"}, "`from` must be"), ({"to": "9" * 19}, "`to` must be"),
    ({"from": "2027-01-02T10:00:01Z", "to": "2027-01-02T10:00:59Z"}, "earlier minute"),
    ({"interval": "week"}, "`interval`"), ({"format": "xml"}, "`format`"), ({"tag": ""}, "`tag`")])
def test_a_bad_query_is_refused_by_name(api, query, cause):
    answer = api.request("GET", "/v1/usage", query=query)
    assert answer.status == 400 and cause in answer.message


def test_a_span_is_read_in_each_spelling(api):
    midnight, month_before = 1798848000000, 1798761600000
    for start in ("2027-01-02", "2027-01-02T00:00Z", "2027-01-02 05:30:59.5+05:30", midnight + 1):
        assert api.get("/v1/usage", **{"from": start, "to": "2100-01-01"})["from"] == midnight
    assert api.get("/v1/usage", to="2027-02-01")["from"] == month_before


@pytest.mark.runtime("container")
def test_a_crash_neither_loses_nor_repeats_what_was_used(runtime):
    daemon = Daemon(runtime)
    clock = WallClock(daemon)
    with daemon:
        api = daemon.api
        daemon.stop()
        clock.pass_time((57 - int(time.time())) % 60)  # The session runs into a new minute.
        daemon.start()
        sandbox = api.create(persistent=False, ports=[8080])
        sandbox.sh(f"head -c 1000000 /dev/zero >large; httpd -p 8080; {burn(500)}")
        wait_until(lambda: report(api), "a running session to be metered", timeout=90)

        assert len(visit(route_of(sandbox, 8080), "/large").body) == 1_000_000
        command = sandbox.start("sh", "-c", burn(1500))
        daemon.kill()
        time.sleep(0.5)  # It spins with no daemon to see it.
        daemon.start()
        api.get(f"{sandbox.session_path}/cmd/{command['id']}", wait=True)
        charged = cgroups_ms(daemon, sandbox)
        sandbox.stop()
        daemon.kill()
        daemon.start()

        minutes = report(api, interval="minute")
        assert len(minutes) >= 2 and added_up(minutes) == used_by(api.sessions())
        assert charged > 2000 and added_up(minutes)["cpuMs"] == pytest.approx(charged, rel=0.03)
        assert 1_000_000 < added_up(minutes)["egressBytes"] < 1_001_000
        assert 0 < added_up(minutes)["ingressBytes"] < 1000
        turn = minutes[1]["from"]
        assert added_up(report(api, to=turn)) == added_up(minutes[:1])
        assert added_up(report(api, **{"from": turn})) == added_up(minutes[1:])


def test_time_after_a_timeout_that_passed_with_no_daemon_is_not_metered(new_daemon):
    daemon = new_daemon()
    sandbox = daemon.api.create(timeout=1000, persistent=False)
    daemon.kill()
    time.sleep(3.5)
    daemon.start()
    wait_until(lambda: sandbox.status() == "stopped", "the stop")
    assert 1000 <= report(daemon.api)[0]["vcpuMs"] <= 1000 + HALT_GRACE_MS


def test_old_minutes_become_hours_and_a_deleted_project_keeps_its_bill(runtime):
    daemon = Daemon(runtime)
    clock = WallClock(daemon)
    with daemon:
        daemon.stop()
        clock.pass_time((1800 - int(time.time())) % 3600)  # The work falls in mid-hour.
        daemon.start()
        kept, gone = daemon.new_project(), daemon.new_project()
        for api in (kept, gone):
            api.create(tags={"team": "red"}, snapshotExpiration=0).stop()
        gone.create(name="running")
        daemon.cli("project", "rm", gone.project_name, "--yes")
        [minute] = report(kept, interval="minute", tag="team")[:1]
        hour = minute["from"] - minute["from"] % HOUR_MS

        def bills(**query):
            return {(row["projectId"], row.get("tag")): row for row in report(
                daemon.operator, "/operator/usage", to=hour + 2 * HOUR_MS, **query)}

        daemon.stop()
        clock.pass_time(DAY)
        daemon.start()
        before, red = bills(), bills(tag="team")[kept.project_id, "red"]
        assert before[gone.project_id, None]["sessions"] == 2
        assert before[gone.project_id, None]["storedBytes"] == 0
        assert red["storedByteHours"] == pytest.approx(1.5 * stored(kept), rel=0.02)
        assert (gone.project_id, "red") in bills(tag="team", project=gone.project_id)

        daemon.stop()
        clock.pass_time(35 * DAY)
        daemon.start()
        wait_until(lambda: (gone.project_id, "red") not in bills(tag="team"), "old rows to merge")
        assert bills() == before and bills(tag="team")[kept.project_id, "red"] == red
        assert report(kept, interval="minute", to=hour + MINUTE_MS)[0]["sessions"] == 1

        too_much = kept.request("GET", "/v1/usage", query={"from": 0, "interval": "minute"})
        assert too_much.status == 400 and "8 MiB" in too_much.message


@pytest.mark.local_backends
def test_past_its_limit_a_project_loses_old_tags_and_no_total(new_daemon):
    daemon = new_daemon()
    api = daemon.api
    sandbox = api.create(tags={"team": "red"})
    snapshot = sandbox.snapshot()
    daemon.stop()
    # Its snapshot's row becomes the oldest, behind a million with tags of their own.
    [(start,)] = sql(daemon, "SELECT MIN(at) - 3600000 FROM metering")
    sql(daemon, "UPDATE metering SET at = at - 3600000")
    sql(daemon, "WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n LIMIT 1000000)"
                " INSERT INTO metering SELECT ?, ?, i + 1e6, 1, 0, 0, 0, 0, 0, 0, 0 FROM n",
        api.project_id, start + 30 * MINUTE_MS)
    daemon.start()
    wait_until(lambda: sql(daemon, "SELECT 1 FROM metering WHERE tag_set = '' LIMIT 1"), "a merge")

    teams = by_tag(api, "team")
    assert added_up([teams["red"]]) == added_up([]) and teams["red"]["storedBytes"] == stored(api)
    assert teams[None]["cpuMs"] == 1_000_000 + used_by(api.sessions())["cpuMs"]
    sandbox.delete()
    api.request("DELETE", f"/v2/sandboxes/snapshots/{snapshot['id']}")
    assert by_tag(api, "team")["red"]["storedBytes"] == 0
