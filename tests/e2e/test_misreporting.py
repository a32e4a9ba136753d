"""Examples of an agent that lies or breaks (tests/agents/misreporting.c)."""

import base64
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import SMALL, Daemon, in_background, tar_gz, wait_until
from harness.builds import build, files_of, pull
from harness.clean_runs import request_run
from harness.commands import commands_of
from harness.container_image import digest
from harness.machines import only_vmm, private_bytes
from harness.memory import MIB, memory_growing_less_than
from harness.small_internet import ONE, SmallInternet
from harness.stand_ins import build_with
from harness.storage import record_path, sql
from harness.usage import added_up, burn, report, usage_of, used_by
from harness.waiting import SLOWNESS
from search.cpu_meter import cgroups_ms
from search.store_reader import StoreReader

pytestmark = pytest.mark.local_backends

OFFERED_ID, OFFERED_DIGEST = "snap_" + "feed" * 8, "beef" * 16
STORE_SECRET = "a-store-credential-for-the-host-alone"


def call(sandbox, route, body=None, **options):
    method = "GET" if route == "telemetry" else "POST"
    return sandbox.client.request(method, f"{sandbox.session_path}/{route}", body, **options)


def begin_to_misreport(sandbox, how, text="false"):
    answer = call(sandbox, "cmd", {"command": "misreport", "args": [how, text]})
    assert answer.code == "executable_not_found"


def use_every_route(sandbox):
    return [
        call(sandbox, "cmd", {"command": "sh", "args": ["-c", "date >file"], "wait": True}),
        call(sandbox, "fs/write", data=tar_gz({"upload": "bytes"})),
        call(sandbox, "fs/read", {"path": "upload"}),
        call(sandbox, "fs/mkdir", {"path": "folder"}),
        call(sandbox, "telemetry"),
    ]


@pytest.fixture(scope="module")
def misled(runtime, tmp_path_factory):
    """A daemon whose every sandbox runs the misreporting agent."""
    folder = build_with({"firsthand-agent": "misreporting-agent"}, tmp_path_factory.mktemp("agent"))
    env = {"AWS_SECRET_ACCESS_KEY": STORE_SECRET, "FIRSTHAND_GUEST_PATIENCE": "30s"}
    with Daemon(runtime, build=folder, local=True, env=env, pausable=True) as daemon:
        daemon.cli("project", "set", daemon.api.project_name, "--logs", "8M")
        yield daemon


@pytest.fixture(scope="module")
def bystander(misled):
    return misled.api.create(ports=[3000])


@pytest.mark.parametrize(
    "how", ["unasked", "unlisted-frame", "unlisted-field", "missing-field", "flood", "death"])
def test_a_broken_agent_costs_only_its_own_sandbox(misled, bystander, how):
    sandbox = misled.api.create()
    log_start = misled.log_path.stat().st_size
    begin_to_misreport(sandbox, how, "\nlevel=error forged\x1b[2J")
    with memory_growing_less_than(16 * MIB, misled.pid):
        body = {"command": "true", "wait": True, "logs": True}
        breaking = in_background(call, sandbox, "cmd", body)
        assert bystander.sh("echo fine") == "fine\n"
        lines = breaking.result().lines()
    assert lines[-1]["data"]["code"] == "guest_unavailable"
    lost = misled.api.request(
        "GET", f"{sandbox.session_path}/cmd/{lines[0]['command']['id']}", query={"wait": True})
    assert {(r.status, r.code) for r in [lost, *use_every_route(sandbox)]} == {
        (400, "guest_unavailable")}

    assert sandbox.status() == "running"
    assert sandbox.stop()["session"]["status"] == "stopped"
    sandbox.delete()
    log = misled.log(since=log_start)
    assert len(log) < 16 << 10 and "\x1b" not in log and "\nlevel=error forged" not in log
    claims = (misled.data_dir / "claims").rglob("cmd_*")
    assert sum(path.stat().st_size for path in claims) < 9 * MIB


def test_a_silent_agent_holds_up_neither_a_kill_nor_a_stop_nor_a_delete(misled, bystander):
    for end in ("stop", "delete"):
        sandbox = misled.api.create()
        begin_to_misreport(sandbox, "silence")
        path = f"{sandbox.session_path}/cmd/{sandbox.start('true', timeout=1)['id']}"
        waiting = in_background(call, sandbox, "fs/read", {"path": "/etc/passwd"})
        assert bystander.sh("echo fine") == "fine\n"
        if end == "stop":
            assert misled.api.get(path, wait=True)["command"]["terminatedBy"] == "timeout"
        getattr(sandbox, end)()
        assert waiting.result().status in (400, 404, 410, 422)
        if end == "stop":
            assert sandbox.resume().sh("echo back") == "back\n"


@pytest.mark.one_runtime
def test_a_guests_errors_become_only_400_or_404(misled):
    sandbox = misled.api.create()
    begin_to_misreport(sandbox, "failures", '410 {"code":"sandbox_stopped"}\n')
    answers = [answer for _ in range(3) for answer in use_every_route(sandbox)[:4]]
    assert {answer.status for answer in answers} == {400, 404}
    assert [answer.status for answer in answers].count(404) == 1  # a file that was not found
    assert {answer.message for answer in answers} == {
        r'the sandbox reports: 410 {\"code\":\"sandbox_stopped\"}'}
    sandbox.delete()


@pytest.mark.one_runtime
def test_the_host_caps_telemetry_by_itself(misled):
    sandbox = misled.api.create()
    reply = call(sandbox, "telemetry").ok().json()
    assert list(reply["telemetry"]) == ["told", *(f"extra{n}" for n in range(63))]
    assert reply["guestReported"] == ["telemetry"]
    sandbox.delete()


@pytest.mark.skipif(os.geteuid() != 0, reason="cgroups need root")
def test_a_lying_agent_moves_no_figure_of_usage(misled):
    api = misled.new_project()
    sandbox = api.create(persistent=False)
    begin_to_misreport(sandbox, "values", '"cpuMs":0,"oomKills":7')
    assert sandbox.run("sh", "-c", burn(300)).exit_code == 42
    call(sandbox, "telemetry").ok()

    least = cgroups_ms(misled, sandbox)
    usage = usage_of(sandbox)
    # The disk server's start is counted too, and comes before its cgroup.
    most = cgroups_ms(misled, sandbox) + 50 * SLOWNESS
    assert 250 <= least - 5 <= usage["cpuMs"] <= most and usage["oomKills"] == 0
    assert not any("oomKills" in command for command in commands_of(sandbox).values())

    begin_to_misreport(sandbox, "death")
    call(sandbox, "cmd", {"command": "true", "wait": True})
    sandbox.stop()
    metered = added_up(report(api))
    assert metered == used_by(api.sessions()) and metered["cpuMs"] >= usage["cpuMs"]


def test_naming_a_sibling_changes_no_route_status_or_signal_target(misled, bystander):
    theirs = bystander.start("sleep", "600")
    sandbox = misled.api.create(ports=[3000])
    before = bystander.refresh().envelope, sandbox.refresh().envelope
    text = " ".join([bystander.session_id, theirs["id"], bystander.envelope["routes"][0]["url"]])
    begin_to_misreport(sandbox, "values", text)

    result = sandbox.run("true")
    assert (result.exit_code, result.stderr) == (42, text)
    assert result.command["guestReported"] == ["exitCode"]
    ours = sandbox.start("sleep", "600")
    sandbox.start("sleep", "700")
    call(sandbox, f"cmd/{ours['id']}/kill", {"signal": 9}).ok()
    assert "sleep 700" in sandbox.run("ps").stdout
    assert call(sandbox, f"cmd/{theirs['id']}/kill", {"signal": 9}).status == 404
    ended = misled.api.get(f"{sandbox.session_path}/cmd/{ours['id']}", wait=True)["command"]
    assert (ended["exitCode"], ended["terminatedBy"]) == (137, "kill")
    assert "sleep 600" in bystander.sh("ps")
    assert (bystander.refresh().envelope, sandbox.refresh().envelope) == before
    sandbox.delete()


def test_root_in_a_guest_sees_no_credential_and_no_id_of_the_hosts(misled, bystander):
    seen = bystander.run(
        "sh", "-c", "cat /proc/cmdline /proc/[0-9]*/environ /proc/[0-9]*/cmdline /proc/mounts; env",
        sudo=True).stdout
    assert "HOME=/root" in seen
    for secret in (STORE_SECRET, misled.api.token, misled.api.project_id):
        assert secret not in seen


@pytest.mark.one_runtime
def test_what_another_project_holds_makes_no_difference(new_daemon):
    daemon, data = new_daemon(local=True), os.urandom(4 * MIB)

    def store_in_new_project():
        api = daemon.new_project()
        sandbox = api.create()
        sandbox.write("data", data)
        snapshot = sandbox.snapshot()
        folder = Path(daemon.data_dir, "store", "projects", api.project_id)
        return api, snapshot, sum(path.stat().st_size for path in folder.rglob("*"))

    _, first, first_stored = store_in_new_project()
    second_api, second, second_stored = store_in_new_project()
    assert min(first_stored, second_stored) > len(data)
    assert abs(first_stored - second_stored) < MIB / 4  # ext4's own blocks differ a little
    assert abs(first["sizeBytes"] - second["sizeBytes"]) < MIB / 2

    def answer_for(name):
        response = second_api.request("GET", f"/v2/sandboxes/snapshots/{name}")
        return response.status, response.body.replace(name.encode(), b"")

    assert answer_for(first["id"]) == answer_for(OFFERED_ID)
    assert answer_for(first["checksum"][-64:]) == answer_for(OFFERED_DIGEST)


def test_a_lie_about_readiness_moves_only_its_own_start(misled, bystander):
    api = misled.api
    assert api.create(env={"MISREPORT": "ready"}, ready="false").status() == "running"
    log_start = misled.log_path.stat().st_size
    for how in ("values", "failures", "death"):
        refusal = api.request("POST", "/v3/sandboxes", {
            "name": f"liar-{how}", "resources": SMALL, "start": "true", "ready": "false",
            "readyTimeout": 20_000, "env": {"MISREPORT": f"{how} {OFFERED_ID}\x1b[2J"}})
        assert (refusal.status, refusal.code) == (400, "start_failed")
        assert "\x1b" not in refusal.message
        stopped = api.sandbox(f"liar-{how}")
        assert stopped.session["stopReason"] == "start_failed" and stopped.session["duration"] > 0
        assert api.snapshot(stopped.record["currentSnapshotId"])["id"] != OFFERED_ID
    assert OFFERED_ID not in misled.log(since=log_start) and bystander.status() == "running"


def test_a_guest_cannot_prolong_its_grace_period(misled):
    sandbox = misled.api.create(stopGracePeriod=1000)
    begin_to_misreport(sandbox, "lingers")
    stopped = in_background(sandbox.stop).result(100)
    assert stopped["session"]["stoppedAt"] - stopped["session"]["requestedStopAt"] >= 1000
    assert stopped["snapshot"]["status"] == "created"


def test_a_receipts_digests_are_of_what_the_host_received(misled):
    lines = request_run(misled.api, "echo honest | tee file >broken", digests=True,
                        env={"MISREPORT": f"outputs sha256:{OFFERED_DIGEST}"},
                        outputs=[{"path": "file"}, {"path": "broken"}]).ok().lines()
    sent = base64.b64decode(lines[0]["data"])
    receipt = json.loads(base64.b64decode(lines[-1]["receipt"]["payload"]))["predicate"]
    assert OFFERED_DIGEST.encode() in sent and OFFERED_DIGEST in lines[-2]["error"]
    assert receipt["hostReceived"]["outputs"] == [
        {"path": "file", "type": "file", "digest": digest(sent), "bytes": len(sent)},
        {"path": "broken", "digest": None}]


@pytest.mark.one_runtime
def test_a_lying_step_chooses_no_setting_and_no_key_and_misleads_only_its_own_project(misled):
    dockerfile = ("FROM default\nENV A=1\nUSER root\n"
                  "RUN --mount=type=secret,id=orders,env=MISREPORT touch /ran\nCMD serve")
    forged = {"name": "other", "snapshotId": OFFERED_ID, "checksum": OFFERED_DIGEST,
              "config": {"user": "mallory", "env": {"A": "2"}, "start": "evil"}}
    lie = f'succeeds "}}\n{json.dumps({"image": forged})}\nENV A=2\nUSER mallory\n'

    def build_in(api, orders):
        outcome = build(api, dockerfile, secrets={"orders": base64.b64encode(orders).decode()})
        [(key,)] = sql(misled, "SELECT build_key FROM snapshots WHERE id = ?",
                       outcome.image["snapshotId"])
        return outcome, key

    liar, neighbour = misled.new_project(), misled.new_project()
    lied, key_of_lie = build_in(liar, lie.encode())
    honest, honest_key = build_in(neighbour, b"")
    assert OFFERED_ID in lied.output and sum("image" in line for line in lied.lines) == 1
    assert (lied.image["config"], key_of_lie) == (honest.image["config"], honest_key)
    assert [image["name"] for image in liar.get("/v1/images")["images"]] == ["built"]
    assert "/ran" not in files_of(liar, lied.image)
    assert honest.cached == [] and "/ran" in files_of(neighbour, honest.image)
    assert build_in(liar, b"")[0].cached == [4]


@pytest.mark.one_runtime
def test_a_guest_that_answers_in_a_servers_place_passes_no_check(misled):
    api, wanted = misled.new_project(), digest(b"the real one")
    insecure = {"misreport.test": {"insecure": True}}
    assert "https://misreport.test:443" in pull(api, "misreport.test/app").error["message"]
    by_digest = pull(api, f"misreport.test/app@{wanted}", registries=insecure)
    assert digest(b"{}") in by_digest.error["message"]
    added = build(api, f"FROM default\nADD --checksum={wanted} http://misreport.test/file /")
    assert digest(b"{}") in added.error["message"]
    assert api.get("/v1/images")["images"] == []


@pytest.mark.one_runtime
def test_an_agent_that_fails_or_stalls_over_the_authority_holds_up_no_policy(misled, tmp_path):
    if os.geteuid() != 0:
        pytest.skip("a network for sandboxes needs root")
    strict = {"allow": ["one.test"], "strictDomains": True}
    ruled = {"allow": {"one.test": [{"response": {"statusCode": 403}}]}}
    fetch = ("wget", "-qO-", "http://one.test/")
    with SmallInternet(tmp_path) as internet, Daemon(
        misled.runtime, build=misled.build, flags=["--resolver", internet.resolver],
        prefix=internet.host.prefix, network=True, by_socket=True,
    ) as daemon:
        failing = daemon.api.create(networkPolicy=strict, env={"MISREPORT": "distrusts fails"})
        assert failing.status() == "running" and failing.run(*fetch).exit_code != 0

        stalling = daemon.api.create(env={"MISREPORT": "distrusts stalls"})
        assert stalling.run(*fetch).stdout == ONE
        change = in_background(call, stalling, "network-policy", ruled)
        wait_until(lambda: stalling.run(*fetch).exit_code != 0, "the policy to be in force")
        assert not change.done()
        stalling.stop()
        assert change.result().status == 200
        assert "distrusts" not in daemon.log()


@pytest.mark.one_runtime
@pytest.mark.parametrize("lie", ["command", "input"])
def test_a_lying_agent_adds_no_command_to_a_takeover(misled, bystander, lie):
    sandbox = misled.api.create()
    begin_to_misreport(sandbox, "resumes", lie)
    running = sandbox.start("cat", attachStdin=True)
    misled.kill()
    misled.start()

    wait_until(lambda: call(sandbox, "cmd", {"command": "true"}).code == "guest_unavailable")
    assert "broke the protocol" in call(sandbox, "cmd", {"command": "true"}).message
    assert running["id"] in commands_of(sandbox)
    assert {command["name"] for command in commands_of(sandbox).values()} <= {"cat", "true"}
    assert bystander.sh("echo fine") == "fine\n"
    sandbox.delete()


def fsverity_of(path):
    digest = subprocess.check_output(["fsverity", "digest", "--block-size=65536", path], text=True)
    return f"fsverity-{digest.split()[0]}"


def guest_ram(vmm, size):
    """It maps a file of that size, though Firecracker maps zeros over what the guest has freed."""
    files = {link.stat().st_ino for link in Path(f"/proc/{vmm}/fd").iterdir()
             if size <= link.stat().st_size <= size + 32 * MIB}
    for line in Path(f"/proc/{vmm}/maps").read_text().splitlines():
        span, rights, offset, _, inode, *_ = line.split()
        if rights == "rw-p" and int(inode) in files:
            with open(f"/proc/{vmm}/mem", "rb") as memory:
                memory.seek(int(span.partition("-")[0], 16) - int(offset, 16))
                return memory.read(size)
    raise AssertionError("the VMM has no such mapping")


def with_freed_pages(ram, blocks):
    """Firecracker's log of written pages leaves out those that it has only replaced with zeros."""
    pages = ((at, ram[at:at + 4096]) for at in range(0, len(ram), 4096))
    return b"".join(
        page if page != bytes(4096) else blocks.get(at & ~65535, bytes(65536))[at & 65535:][:4096]
        for at, page in pages)


def served_disk(vmm, size):
    return next(link for link in Path(f"/proc/{vmm}/fd").iterdir() if link.stat().st_size == size)


@pytest.mark.runtime("vm")
@pytest.mark.skipif(os.geteuid() != 0, reason="only root can read a VMM's memory")
def test_a_record_is_of_the_disk_and_the_memory_as_the_test_reads_them(misled, tmp_path):
    """The agent neither flushes nor holds its processes, and says that it has done both."""
    with Daemon("vm", build=misled.build, local=True, pausable=True, busybox=False) as daemon:
        daemon.import_busybox("default", disk_size="128M")
        sandbox = daemon.api.create()
        begin_to_misreport(sandbox, "values", f"{OFFERED_ID} sha256:{OFFERED_DIGEST}")
        # The writer rests while memory is filled, or its pages would leave no large block to free.
        sandbox.start("sh", "-c", "while :; do while [ -e /dev/shm/freed ]; do sleep 0.1; done;"
                                  " head -c 99999 /dev/urandom > file; sync; done")
        # The first has no parent, the second lies over a live snapshot, and the last over its own.
        for before in ("nothing", "snapshot", "pause"):
            sandbox.resume()
            vmm = wait_until(lambda: only_vmm(daemon))
            if before == "snapshot":
                sandbox.run("sh", "-c", "yes | dd of=/dev/shm/freed bs=1M count=64 iflag=fullblock")
                sandbox.snapshot(keep_running=True, processes=True)
                full = private_bytes(vmm)
                sandbox.run("sh", "-c", "rm /dev/shm/freed; echo 1 > /proc/sys/vm/compact_memory",
                            sudo=True)
                wait_until(lambda: private_bytes(vmm) < full - 8 * MIB, "pages to be given back")
            with daemon.pause("snapshot-before-memory-store") as pause:
                pausing = in_background(sandbox.pause)
                pause.wait()
                ram = guest_ram(vmm, SMALL["memory"] * MIB)
                shutil.copyfile(served_disk(vmm, 128 * MIB), tmp_path / "disk")
            snapshot = pausing.result()

            store = StoreReader(daemon.data_dir, dict(sql(daemon, "SELECT id, wrapped_keys FROM"
                                                                  " projects")), {})
            envelope = record_path(daemon, daemon.api, snapshot["id"]).read_text()
            memory = store.statement(envelope)["predicate"]["memory"]
            size = memory["volumeBytes"]
            blocks = dict(store.blocks(daemon.api.project_id, size, memory["root"]))
            with (tmp_path / "memory").open("wb") as volume:
                volume.write(ram if daemon.vmm == "qemu" else with_freed_pages(ram, blocks))
                for offset in range(len(ram), size, 65536):  # The devices' state.
                    volume.write(blocks.get(offset, bytes(65536)))
            assert snapshot["checksum"] == fsverity_of(tmp_path / "disk")
            assert snapshot["memoryChecksum"] == memory["checksum"]
            assert memory["checksum"] == fsverity_of(tmp_path / "memory")
            assert snapshot["memorySizeBytes"] == 65536 * sum(map(any, blocks.values()))
