"""Many sandboxes at once, many in a row, and many records."""

import base64
import contextlib
import json
import os
import secrets
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from harness.machines import Footprint
from harness.memory import cpu_seconds, descriptors, kilobytes, proportional_kilobytes
from harness.processes import children_named
from harness.storage import collect, record_path


@pytest.mark.runtime("container")
def test_idle_containers_all_run_at_once(new_daemon, size, figure):
    daemon = new_daemon(flags=["--max-memory", "1T"])
    api, count, watch_seconds = daemon.api, size(200, 20), size(20, 1)
    with ThreadPoolExecutor(4) as pool:
        sandboxes = list(pool.map(lambda _: api.create(), range(count)))
    for sandbox in sandboxes:
        sandbox.write("name", sandbox.name)
    footprint = Footprint(daemon)
    pids = [daemon.pid, *footprint.processes]

    time.sleep(size(40, 0))  # until ext4 has written those files back
    before = sum(map(cpu_seconds, pids))
    time.sleep(watch_seconds)
    load = (sum(map(cpu_seconds, pids)) - before) / watch_seconds
    figure(f"{count} containers: {sum(map(proportional_kilobytes, pids)) / 1024:.0f} MiB (PSS) in "
           f"{len(pids)} processes, {load:.1%} of a core, "
           f"{descriptors(daemon.pid)} descriptors in the daemon")

    assert api.get("/v1/project")["usage"]["sandboxes"] == count
    assert all(sandbox.sh("cat name") == sandbox.name for sandbox in sandboxes)
    daemon.stop()
    footprint.assert_gone()
    daemon.start()
    assert [snapshot["status"] for snapshot in api.snapshots()] == ["created"] * count


def one_lifetime(api, number):
    sandbox = api.create()
    assert sandbox.sh(f"echo {number} | tee file") == f"{number}\n"
    if number % 10 == 0:
        sandbox.stop()
    sandbox.delete()


@pytest.mark.one_runtime
@pytest.mark.skipif(os.geteuid() != 0, reason="the daemon shows its descriptors only to root")
def test_memory_and_descriptors_stay_flat_over_many_lifetimes(new_daemon, size, figure):
    daemon = new_daemon()
    api, batch = daemon.api, size(1000, 25)
    (launcher,) = children_named(daemon.pid, "firsthand-launcher")
    samples = []
    for done in range(batch, 6 * batch, batch):
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda number: one_lifetime(api, number), range(batch)))
        api.close()
        # The least of several looks, since jobs and closing connections hold some for a moment.
        looks = [(descriptors(daemon.pid), descriptors(launcher), time.sleep(0.05))
                 for _ in range(10)]
        sample = {"daemon KiB": kilobytes(daemon.pid, "RssAnon"),
                  "launcher KiB": kilobytes(launcher, "RssAnon"),
                  "daemon descriptors": min(look[0] for look in looks),
                  "launcher descriptors": min(look[1] for look in looks),
                  "threads": kilobytes(daemon.pid, "Threads")}
        figure(f"after {done}: {sample}")
        samples.append(sample)

    # Up to six database connections are opened as needed, each with two files and 1 MiB of cache.
    allowed = {"daemon KiB": 8192, "launcher KiB": 256, "daemon descriptors": 12,
               "launcher descriptors": 2, "threads": 2}
    growth = {name: samples[-1][name] - samples[0][name] for name in allowed}
    assert all(growth[name] <= allowed[name] for name in allowed), growth


class RecordMill:
    """Adds signed copies of real snapshots' records, each under a new id, and their rows."""

    def __init__(self, daemon, api):
        self.daemon, self.api = daemon, api
        keys = json.loads((daemon.data_dir / "keys" / "keyring.json").read_text())
        seed = bytes.fromhex(keys["generations"][-1]["signingKey"])
        self.key = Ed25519PrivateKey.from_private_bytes(seed)
        with self._database() as db:
            self.originals = [dict(row) for row in db.execute("SELECT * FROM snapshots")]

    @contextlib.contextmanager
    def _database(self):
        with contextlib.closing(sqlite3.connect(self.daemon.data_dir / "records.db")) as db, db:
            db.row_factory = sqlite3.Row
            yield db

    def _copy(self, row):
        prefix, _, digits = row["id"].partition("_")
        new_id = f"{prefix}_{secrets.token_hex(len(digits) // 2)}"
        envelope = json.loads(row["envelope"])
        payload = base64.b64decode(envelope["payload"]).replace(row["id"].encode(), new_id.encode())
        kind = envelope["payloadType"].encode()
        signature = self.key.sign(b"DSSEv1 %d %s %d %s" % (len(kind), kind, len(payload), payload))
        envelope["payload"] = base64.b64encode(payload).decode()
        envelope["signatures"][0]["sig"] = base64.b64encode(signature).decode()
        text = json.dumps(envelope)
        path = record_path(self.daemon, self.api, new_id)
        path.write_text(text)
        path.chmod(0o644)
        return {**row, "id": new_id, "envelope": text}

    def add(self, count):
        """While the daemon is stopped."""
        columns = ", ".join(f":{name}" for name in self.originals[0])
        rows = (self._copy(self.originals[n % len(self.originals)]) for n in range(count))
        with self._database() as db:
            db.executemany(f"INSERT INTO snapshots VALUES ({columns})", rows)


def measured(daemon, action):
    """The daemon's CPU seconds, and the result."""
    before = cpu_seconds(daemon.pid)
    result = action()
    return cpu_seconds(daemon.pid) - before, result


@pytest.mark.one_runtime
def test_lists_and_upkeep_cope_with_many_records(new_daemon, size, figure):
    daemon = new_daemon(local=True)
    api, total = daemon.api, size(100_000, 2_000)
    sandbox = api.create()
    for number in range(size(100, 10)):
        sandbox.write("number", str(number))
        sandbox.snapshot(keep_running=True)
    sandbox.delete()
    mill = RecordMill(daemon, api)
    count = len(mill.originals)

    for goal in (total // 10, total):
        daemon.stop()
        mill.add(goal - count)
        count = goal
        daemon.start()
        page, _ = measured(daemon, lambda: [api.get("/v2/sandboxes/snapshots", limit=50)
                                            for _ in range(200)])
        listing, listed = measured(daemon, lambda: api.snapshots(limit=50))
        collection, collected = measured(daemon, lambda: collect(daemon))
        check, report = measured(daemon, lambda: daemon.cli.json("fsck", timeout=None))
        figure(f"{count} records, the daemon's CPU time: first page {page * 5:.2f} ms, all pages "
               f"{listing:.2f} s, gc {collection:.2f} s, fsck {check:.2f} s; "
               f"peak memory {kilobytes(daemon.pid, 'VmHWM') // 1024} MiB")
        assert len({snapshot["id"] for snapshot in listed}) == count
        assert (report["checked"]["snapshots"], collected["unlistedRecords"]) == (count, 0)
    assert api.restore(listed[0]["id"]).read("number").isdigit()
