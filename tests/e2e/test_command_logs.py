"""Command logs as files: what they cost, and what is left after a power cut or on a full disk."""

import contextlib
import errno
import subprocess

import pytest

from harness import NO_TAKEOVER, wait_until

pytestmark = pytest.mark.one_runtime


def logs_dir(daemon, sandbox):
    return daemon.data_dir / "claims" / sandbox.client.project_id / sandbox.session_id


def charged(api):
    return api.get("/v1/project")["usage"]["logBytes"]


def listed(sandbox):
    reply = sandbox.client.get(f"{sandbox.session_path}/cmd")
    return [command["id"] for command in reply["commands"]], reply["total"]


def output_of(sandbox, command_id):
    return sandbox.client.request("GET", f"{sandbox.session_path}/cmd/{command_id}/logs")


def test_logs_are_charged_their_blocks_and_inodes_even_after_a_crash(new_daemon):
    daemon = new_daemon(flags=NO_TAKEOVER)
    sandbox = daemon.api.create(persistent=False)
    for size in [0] * 40 + [3800, 3900, 4096, 100_000]:
        sandbox.run("head", "-c", str(size), "/dev/zero")
    sandbox.client.request("POST", f"{sandbox.session_path}/cmd", {"command": "absent"})
    files = [logs_dir(daemon, sandbox), *logs_dir(daemon, sandbox).iterdir()]
    blocks = sum(path.stat().st_blocks * 512 for path in files)
    before = charged(daemon.api)
    assert blocks + 512 * len(files) <= before <= 1.5 * blocks

    daemon.kill()
    daemon.start()
    wait_until(lambda: sandbox.status() == "stopped", "the session to be recovered")
    assert charged(daemon.api) == before


def test_a_record_with_large_arguments_is_the_same_by_every_route(sandbox):
    args = ["雪" * 20_000, "", '"}\n' * 9000]
    body = {"command": "true", "args": args, "wait": True}
    first, last = sandbox.client.request("POST", f"{sandbox.session_path}/cmd", body).ok().lines()
    small = sandbox.run("true").command
    assert first["command"]["args"] == args and first["command"]["exitCode"] is None
    assert last == sandbox.client.get(f"{sandbox.session_path}/cmd/{first['command']['id']}")
    assert sandbox.client.get(f"{sandbox.session_path}/cmd")["commands"] == [last["command"], small]


def test_a_list_opens_only_its_page_and_needs_no_index(daemon, sandbox):
    ids = [sandbox.run("true").command["id"] for _ in range(1003)]
    assert listed(sandbox) == (ids[3:], 1003)

    # Opening a log that is a symbolic link fails the request, so this one must not be opened.
    directory = logs_dir(daemon, sandbox)
    (directory / ids[0]).rename(directory / "moved")
    (directory / ids[0]).symlink_to("moved")
    assert listed(sandbox) == (ids[3:], 1003)

    (directory / "moved").rename(directory / ids[0])
    (directory / "index.1").unlink()
    assert listed(sandbox) == (ids[3:], 1003)


def test_a_log_that_a_power_cut_damaged_is_explained(daemon, sandbox):
    whole, victim = (sandbox.run("echo", "some output").command["id"] for _ in range(2))
    sandbox.stop()
    path = logs_dir(daemon, sandbox) / victim
    good = path.read_bytes()
    records_at = good.rindex(b"some output\n") - 5
    for length in (0, 5, 20, 33, 60, records_at - 2, records_at + 2, len(good) - 1):
        for damaged in (good[:length], good[:length].ljust(len(good), b"\0")):
            if len(damaged) == len(good) and length >= records_at:
                continue  # zeros among a command's own bytes cannot be told from its output
            path.write_bytes(damaged)
            record = sandbox.client.request("GET", f"{sandbox.session_path}/cmd/{victim}")
            if length < records_at:
                assert (record.status, record.code) == (400, "guest_unavailable")
                assert "lost" in record.message
                assert listed(sandbox)[0] == [whole]
            else:
                assert record.status == 200
            last = output_of(sandbox, victim).ok().lines()[-1]
            assert last["data"]["code"] == "guest_unavailable"

    path.write_bytes(good)
    index = path.with_name("index.1")
    index.write_bytes(index.read_bytes()[:40] + bytes(47))
    assert listed(sandbox)[0] == [whole]
    index.write_bytes(b"")
    assert listed(sandbox) == ([whole, victim], 2)


@contextlib.contextmanager
def small_filesystem(directory):
    directory.mkdir(parents=True, exist_ok=True)
    owner = directory.parent.stat().st_uid
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size=1m,uid={owner}", "tmpfs", directory],
                   check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", directory], check=True)


def fill(path):
    with pytest.raises(OSError) as failure:
        path.write_bytes(bytes(2 << 20))
    assert failure.value.errno == errno.ENOSPC


@pytest.mark.runtime("container")
def test_commands_run_while_the_disk_is_full_and_are_written_out_later(daemon, new_project):
    api = new_project()
    logs = daemon.data_dir / "claims" / api.project_id
    log_start = daemon.log_path.stat().st_size
    with small_filesystem(logs):
        sandbox = api.create(persistent=False)
        path = f"{sandbox.session_path}/cmd"
        fill(logs / "filler")
        short = sandbox.run("sh", "-c", "echo heard; exit 3")
        assert (short.exit_code, short.stdout) == (3, "heard\n")
        assert api.get(f"{path}/{short.command['id']}")["command"] == short.command
        long = sandbox.run("seq", "100000")
        assert long.stdout.startswith("1\n2\n") and "data directory is full" in long.stderr
        refusal = api.request("POST", path, {"command": "true", "args": ["x" * 100_000]})
        assert refusal.status == 429 and "data directory is full" in refusal.message

        (logs / "filler").unlink()
        later = sandbox.run("true")
        ids = [result.command["id"] for result in (short, long, later)]
        assert listed(sandbox) == (ids, 3)

        fill(logs / "filler")
        for _ in range(40):
            assert sandbox.run("true").exit_code == 0
        for _ in range(32):
            sandbox.start("sleep", "600")
        assert api.request("POST", path, {"command": "true"}).status == 429
        (logs / "filler").unlink()
        sandbox.stop()
        assert output_of(sandbox, ids[0]).lines() == [{"stream": "stdout", "data": "heard\n"}]
        assert len(listed(sandbox)[0]) == 35
        sandbox.delete()
    assert "level=error" not in daemon.log(since=log_start)
