"""What running sandboxes are using, as the host measures it."""

import os

import pytest

from harness import wait_until
from harness.usage import burn, usage_of
from search.cpu_meter import cgroups_ms

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="cgroups need root")

MIB = 1 << 20
HOG = "x=$(head -c 4096 /dev/zero | tr '\\0' x); while :; do x=$x$x; done"


def test_a_running_session_shows_what_its_cgroups_hold_now(daemon, sandbox):
    before = sandbox.client.get(f"/v2/sandboxes/{sandbox.name}", usage=True)["session"]["usage"]
    envelope = sandbox.refresh().envelope
    sandbox.sh(f"head -c {24 * MIB} /dev/urandom >/dev/shm/held; {burn(200)}")
    least = cgroups_ms(daemon, sandbox)
    usage = usage_of(sandbox)
    assert sandbox.refresh().envelope == envelope
    assert usage["cpuMs"] >= least - 5 and usage["cpuMs"] >= before["cpuMs"] + 150
    assert usage["memoryBytes"] >= before["memoryBytes"] + 16 * MIB
    assert usage["measuredAt"] > before["measuredAt"] and usage["oomKills"] == 0

    sandbox.stop()
    assert "usage" not in sandbox.client.get(sandbox.session_path)["session"]
    assert sandbox.client.get(f"{sandbox.session_path}/usage") == {"samples": []}


@pytest.mark.one_runtime
def test_the_one_that_spins_stands_out_in_the_list_and_in_its_history(daemon, new_project):
    api = new_project()
    idle, spinning, stopped = (api.create(name=name) for name in ("idle", "spinning", "stopped"))
    stopped.stop()
    spinning.sh(f"head -c {4 * MIB} /dev/urandom >file; sync")
    spinning.start("sh", "-c", "while :; do :; done")

    def live():
        return {each["sandbox"]: each["usage"] for each in api.get("/v1/usage/live")["sessions"]}

    def stands_out():
        usage = live()
        return (usage["spinning"]["cpuPercent"] > usage["idle"]["cpuPercent"] + 5
                and usage["spinning"]["diskBytes"] >= 4 * MIB and usage["idle"]["memoryBytes"])

    wait_until(stands_out, "a measurement")
    assert live().keys() == {"idle", "spinning"}
    assert live()["spinning"] in api.get(f"{spinning.session_path}/usage")["samples"]

    of_operator = daemon.operator.get("/operator/usage/live", project=api.project_name)["sessions"]
    assert {each["id"] for each in of_operator} == {idle.session_id, spinning.session_id}
    looks = [(entry["actor"], entry["action"]) for entry in api.get("/v1/activity")["activity"]]
    assert [look for look in looks if look[1] == "sandbox.watch"] == [("operator", "sandbox.watch")]
    token = daemon.operator.post(f"/operator/projects/{api.project_name}/tokens",
                                 {"sandbox": "idle"})["token"]
    scoped = api.with_token(token)
    assert [each["sandbox"] for each in scoped.get("/v1/usage/live")["sessions"]] == ["idle"]
    assert scoped.request("GET", "/v1/usage").status == 403
    assert new_project().get("/v1/usage/live")["sessions"] == []
    spinning.delete()
    idle.delete()


@pytest.mark.runtime("container")
def test_only_a_kill_that_the_host_saw_is_put_down_to_memory(new_daemon):
    daemon = new_daemon()
    sandbox = daemon.api.create(resources={"vcpus": 1, "memory": 128})

    def outcome(started):
        path = f"{sandbox.session_path}/cmd/{started['id']}"
        command = sandbox.client.get(path, wait=True)["command"]
        return tuple(map(command.get, ("exitCode", "terminatedBy", "oomKills", "guestReported")))

    killed = sandbox.start("sh", "-c", HOG)
    assert outcome(killed) == (137, "memory", 1, ["exitCode", "terminatedBy"])
    assert outcome(sandbox.start("sh", "-c", "kill -9 $$")) == (137, None, None, ["exitCode"])

    # Its child is the victim, and the count from before its start comes through a crash.
    parent = sandbox.start("sh", "-c", f"until [ -e go ]; do sleep 0.05; done; ({HOG}); exit 2")
    daemon.kill()
    daemon.start()
    sandbox.write("go", "")
    assert outcome(parent) == (2, None, 1, ["exitCode"])
    assert usage_of(sandbox)["oomKills"] == 2

    sandbox.stop()
    assert sandbox.refresh().session["oomKills"] == 2
    assert outcome(killed)[:3] == (137, "memory", 1)
