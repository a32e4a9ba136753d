"""Projects write side by side, and the limits that they share stay exact."""

import subprocess

import pytest

from cluster.servers import holding, psql
from harness import SMALL, Cli, in_background, wait_until

PROJECT_LOCKS = int.from_bytes(b"proj", "big")


def lock_of(api):
    return f"SELECT pg_advisory_xact_lock({PROJECT_LOCKS}, hashtext('{api.project_id}'))"


def try_to_create(api):
    return api.request("POST", "/v3/sandboxes", {"resources": SMALL})


def count(database, rows):
    return int(psql(database, f"SELECT COUNT(*) FROM {rows}")[0][0])


def test_a_host_needs_a_connection(tmp_path):
    told = Cli()("serve", "--data-dir", tmp_path, "--database-connections", "0", status=2).stderr
    assert "--database-connections" in told and "at least 1" in told


def test_a_project_that_waits_holds_up_no_other_and_only_one_connection(cluster):
    host = cluster.add_host("--database-connections", "3")
    stuck, free = host.new_project(), host.new_project()
    with holding(cluster.database, lock_of(stuck)):
        creations = [in_background(cluster.api(host, stuck).create) for _ in range(5)]
        wait_until(lambda: count(cluster.database, "pg_locks WHERE NOT granted"), "it to queue")
        sandbox = free.create()
        sandbox.sh("echo kept > file")
        sandbox.stop()
        assert sandbox.resume().sh("cat file") == "kept\n"
        sandbox.delete()
        assert not any(creation.done() for creation in creations)
    assert {creation.result().status() for creation in creations} == {"running"}


@pytest.mark.parametrize("limit", [("--max-sandboxes", "3"),
                                   ("--max-memory", f"{3 * SMALL['memory']}M")])
def test_racing_projects_fill_a_host_exactly(cluster, limit):
    host = cluster.add_host(*limit)
    projects = [host.new_project() for _ in range(12)]
    # Each has looked at the host's room, or waits to look again, before any has a session.
    with holding(cluster.database, "LOCK TABLE sessions IN SHARE MODE"):
        answers = [in_background(try_to_create, api) for api in projects]
        wait_until(lambda: count(cluster.database, "pg_locks WHERE locktype = 'advisory'"
                                 " AND objsubid = 2") == 12, "all to begin")
    assert sorted(answer.result().status for answer in answers) == [200] * 3 + [429] * 9


def test_a_start_is_not_refused_for_an_earlier_one_that_fails(cluster):
    host = cluster.add_host("--max-sandboxes", "1", pausable=True)
    first, second = host.new_project(), host.new_project()
    writers = "pg_locks WHERE locktype = 'advisory' AND objsubid = 2"
    with host.pause("start-admitted") as pause:
        failing = in_background(try_to_create, first)
        pause.wait()
        psql(cluster.database, f"SELECT pg_terminate_backend(pid, 10000) FROM {writers}")
        waiting = in_background(try_to_create, second)
        wait_until(lambda: count(cluster.database, f"pg_stat_activity WHERE pid IN (SELECT pid FROM"
                                 f" {writers}) AND query LIKE '%node_id = $1%ended_at = 0%'"),
                   "the second to find no room")
    assert (failing.result().status, waiting.result().status) == (503, 200)


def test_a_projects_quota_is_exact_across_hosts_while_others_start(cluster):
    hosts = [cluster.add_host(), cluster.add_host()]
    projects = [hosts[0].new_project(None, "--sandboxes", "1") for _ in range(3)]
    # Both hosts are in a transaction for each project before any of them has a session.
    with holding(cluster.database, "LOCK TABLE sessions IN SHARE MODE"):
        answers = [[in_background(try_to_create, cluster.api(host, api)) for host in hosts * 3]
                   for api in projects]
        wait_until(lambda: count(cluster.database, "pg_locks WHERE locktype = 'advisory'"
                                 " AND objsubid = 2") == 6, "all to begin")
    for own in answers:
        assert sorted(answer.result().status for answer in own) == [200] + [429] * 5


def test_resumes_on_two_hosts_cannot_share_a_projects_last_place(cluster):
    """Unlike a create, a resume changes no row of the project's before it counts."""
    hosts = [cluster.add_host(), cluster.add_host()]
    project = hosts[0].new_project(None, "--sandboxes", "1")
    stopped = []
    for host in hosts:
        stopped.append(cluster.api(host, project).create())
        stopped[-1].stop()
    with holding(cluster.database, "LOCK TABLE sessions IN SHARE MODE"):
        answers = [in_background(each.client.request, "GET", f"{each.path}?resume=true")
                   for each in stopped]
        wait_until(lambda: count(cluster.database, "pg_locks WHERE NOT granted") == 2, "both")
    assert sorted(answer.result().status for answer in answers) == [200, 429]


def test_the_tests_database_refuses_a_change_under_the_wrong_lock(cluster):
    host = cluster.add_host()
    one, other = host.new_project(), host.new_project()
    change = f"UPDATE projects SET last_event = 0 WHERE id = '{one.project_id}'"
    psql(cluster.database, f"{lock_of(one)}; {change}")
    with pytest.raises(subprocess.CalledProcessError):
        psql(cluster.database, f"{lock_of(other)}; {change}")
