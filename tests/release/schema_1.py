"""Checks of the migration from schema 1, for either database. See tests/fixtures/make-schema-1."""

import contextlib
import json
import re
import time
from typing import Any, Callable
from urllib.parse import urlsplit

import pytest

from harness import ROOT, Api, Client, Daemon, Json, wait_until
from harness.storage import assert_clean, collect
from harness.wall_clock import WallClock

ARCHIVE = ROOT / "tests/fixtures/schema-1.tar.xz"
DAY_MS = 86_400_000

# What a settings row is replaced with, and how the daemon must describe that.
DAMAGE = [('{"vcpus": ', "malformed JSON"), ('{"vcpus": 1}', "incomplete")]


def await_recovery(api: Api, killed_at: int) -> None:
    def saved() -> set[str]:
        return {row["sourceSandboxName"] for row in api.snapshots() if row["createdAt"] > killed_at}

    wait_until(lambda: saved() == {"crashed", "unsaved"}
               and all(row["status"] == "stopped" for row in api.sandboxes()), "recovery")


def answers(api: Api, killed_at: int) -> Json:
    """What the API says about everything, less what differs from one recovery to the next."""
    snapshots = api.snapshots()
    recovered = {row["id"]: row for row in snapshots if row["createdAt"] > killed_at}

    def steady(value: Any, key: str = "") -> Any:
        if isinstance(value, dict):
            return {name: steady(member, name) for name, member in value.items()}
        if isinstance(value, list):
            return [steady(member) for member in value]
        if key.endswith("At") and value > killed_at:
            return f"{round((value - killed_at) / DAY_MS)} days after the kill"
        if key in ("url", "storageUrl"):
            return re.sub(r":\d+$|/snap_\w+$", "", value)
        if isinstance(value, str) and value in recovered:
            return f"recovered from {recovered[value]['sourceSandboxName']}"
        return value

    found = {f"sandbox {row['name']}": api.sandbox(row["name"]).envelope for row in api.sandboxes()}
    found.update({f"session {row['id']}": row for row in api.sessions()})
    found.update({f"snapshot {steady(row['id'])}": row for row in snapshots})
    found["tagged"] = api.sandboxes(tags="cl\u00e9:\u96ea \U0001f600")
    return steady(found)


def without_crash_times(value: Any) -> Any:
    """The release ended a crashed session at its recovery. Now it ends when it was last seen."""
    if isinstance(value, list):
        return [without_crash_times(member) for member in value]
    if not isinstance(value, dict):
        return value
    crashed = value.get("stopReason") == "error" or value.get("name") in ("crashed", "discarded")
    return {key: without_crash_times(member) for key, member in value.items()
            if not (crashed and key in ("stoppedAt", "duration", "totalDurationMs"))}


def rewind(daemon: Daemon) -> None:
    """Sets its clock to a minute after its fixture was packed, so that nothing there expires."""
    packed = (daemon.data_dir / "expected.json").stat().st_mtime
    WallClock(daemon).jump(int(packed + 60 - time.time()))


def assert_settings_apply(api: Api) -> None:
    crashed = api.sandbox("crashed").resume()
    cwd, privileges, *env = crashed.run("/bin/probe").stdout.splitlines()
    assert (cwd, privileges) == ("/vercel/sandbox", "confined")
    assert {'GREETING=gr\u00fc\u00df "dich"', "EMPTY="} <= set(env)
    as_root = {"command": "/bin/probe", "sudo": True}
    assert "without sudo" in api.request("POST", f"{crashed.session_path}/cmd", as_root).message

    crashed.start("/bin/probe", "serve")
    [url] = [route["url"] for route in crashed.envelope["routes"] if route["port"] == 3000]
    address = urlsplit(url)
    with contextlib.closing(Client(lambda: f"http://127.0.0.1:{address.port}")) as visitor:
        wait_until(lambda: visitor.request("GET", "/", headers={"Host": address.netloc}).body
                   == b"hello\n", "the exposed port to answer")

    assert api.sandbox("unsaved").resume().run("/bin/probe", sudo=True).stdout.split()[1] == "free"
    assert api.request("GET", "/v2/sandboxes/opposites?resume=true").code == "sandbox_not_running"


def assert_retention_applies(api: Api) -> None:
    for name, kept, days in [("crashed", 2, 2), ("keeps-one", 1, 5), ("keeps-older", 2, 0)]:
        sandbox = api.sandbox(name).resume()
        sandbox.write("new", "work")
        sandbox.stop()
        left = [row for row in api.snapshots(name=name) if row["status"] == "created"]
        made = left[0]["createdAt"]
        lifetime = left[0].get("expiresAt", made) - made
        assert (len(left), round(lifetime / DAY_MS)) == (kept, days), name


def assert_migrates(daemon: Daemon) -> None:
    """Takes a daemon on the unpacked archive, and starts it."""
    expected = json.loads((daemon.data_dir / "expected.json").read_text())
    rewind(daemon)
    daemon.start()
    api = Api(lambda: daemon.url, expected["project"])
    await_recovery(api, expected["killedAt"])
    found = answers(api, expected["killedAt"])
    assert found.keys() == expected["answers"].keys()
    for name, answer in expected["answers"].items():
        was, now = without_crash_times(answer), without_crash_times(found[name])
        assert now == was, f"{name} was {was}, and is {now}"
    wait_until(lambda: not any((daemon.data_dir / "disks").iterdir()), "the overlays to go")
    collect(daemon)

    for name, files in {"crashed": ["first", "second"], "unsaved": ["first"]}.items():
        sandbox = api.sandbox(name).resume()
        for file in files:
            assert sandbox.read(file).decode() == f"{file} of {name}"
    assert_settings_apply(api)
    assert_retention_applies(api)
    assert_clean(daemon)
    api.close()


def assert_failure_changes_nothing(
    daemon: Daemon, query: Callable[[str], list[Any]], dump: Callable[[], list[str]]
) -> None:
    """Damages the row that is converted last, after a whole batch."""
    [(last,)] = query("SELECT MAX(id) FROM sandboxes")
    for damaged, cause in DAMAGE:
        query(f"UPDATE sandboxes SET settings = '{damaged}' WHERE id = '{last}'")
        before = dump()
        with pytest.raises(AssertionError, match=f"migration 2: .* of sandbox {last}.*{cause}"):
            daemon.start()
        assert dump() == before
        assert [int(row[0]) for row in query("SELECT version FROM migrations")] == [1]
