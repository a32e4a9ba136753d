"""Repeats a snapshot or a collection with a fault in its first call, its second, and so on."""

import contextlib
import http.client
import itertools
import os
from collections import Counter
from collections.abc import Callable
from typing import Optional

from .client import Client, Json, Response
from .daemon import Daemon
from .faults import Call, Fault, Faults
from .guest_state import hold_in_memory, recall
from .sandbox import Sandbox
from .storage import assert_clean, assert_nothing_is_kept, collect, delete_everything

FILE_BYTES = 150_000


class Sweep:
    """A daemon with faults, as a `with` block. `outcomes` counts how the faulted calls ended."""

    def __init__(self, runtime: str) -> None:
        # A long lease, so that no heartbeat meets a fault that was meant for the operation.
        self.daemon = Daemon(runtime, local=True, pausable=True, flags=["--lease", "1d"],
                             env={"FIRSTHAND_TEST_FULL_WAIT_MS": "0"})
        self.faults = Faults(self.daemon)
        self.outcomes: Counter[str] = Counter()

    def __enter__(self) -> "Sweep":
        self.api = self.daemon.__enter__().api
        return self

    def __exit__(self, *exception: object) -> None:
        self.daemon.close()

    def run(self, trial: Callable[[], None], fault: Fault, kinds: Call, step: int = 1) -> int:
        """Goes on until the operation ends before the faulty call. Returns how many it met."""
        for rounds, number in enumerate(itertools.count(1, step)):
            self._plan = (number, fault, kinds)
            log_start = self.daemon.log_path.stat().st_size
            try:
                trial()
                assert_clean(self.daemon)
                delete_everything(self.api)
                assert_nothing_is_kept(self.daemon, self.api)
            except BaseException:
                print(f"{fault.name} in call {number}:\n{self.daemon.log(since=log_start)}")
                raise
            if not self.faults.fired:
                break
        assert rounds > 0, "no fault was injected"
        return rounds

    def _post(self, client: Client, path: str, body: Json) -> Optional[Response]:
        """Under the fault. Returns the answer if it was a success."""
        response = None
        self.api.get("/v1/activity")  # writes the waiting entries, which could meet the fault
        with self.faults.at(*self._plan), contextlib.suppress(OSError, http.client.HTTPException):
            response = client.request("POST", path, body)
        fault = self._plan[1]
        if fault == Fault.DIE and self.faults.victim == self.daemon.pid:
            self.daemon.kill()
            self.daemon.start()
        else:
            assert response, "the daemon did not answer"
        succeeded = response is not None and response.status == 200
        if self.faults.fired:
            self.outcomes["acknowledged" if succeeded else "failed" if response else "died"] += 1
        if not self.faults.fired or fault in (Fault.SHORT_ONCE, Fault.STUTTER):
            assert succeeded, response
        return response if succeeded else None

    def _assert_holds(self, snapshot_id: str, files: dict[str, bytes]) -> None:
        restored = self.api.restore(snapshot_id, persistent=False)
        for name, content in files.items():
            assert restored.read(name) == content, f"{name} differs in {snapshot_id}"

    def _snapshot(self, keep_running: bool) -> None:
        sandbox = self.api.create()
        synced = write_noise(sandbox, "older")
        sandbox.snapshot(keep_running=True)
        synced |= write_noise(sandbox, "synced")
        sandbox.sh("sync synced .")
        unsynced = write_noise(sandbox, "unsynced")

        reply = self._post(self.api, f"{sandbox.session_path}/snapshot",
                           {"keepRunning": keep_running})

        if reply:
            snapshot = reply.json()["snapshot"]
            # With its disk server dead, a stop saves what the overlays hold, as after any crash.
            crashed = self._plan[1] == Fault.DIE and snapshot["consistency"] == "crash"
            self._assert_holds(snapshot["id"], synced if crashed else synced | unsynced)
        # Whatever became of the snapshot, the sandbox still has what it had synced.
        if self.api.request("POST", f"{sandbox.session_path}/stop").code == "snapshot_failed":
            sandbox.stop()  # the first try reported a write that was lost
        self._assert_holds(sandbox.refresh().record["currentSnapshotId"], synced)

    def live_snapshot(self) -> None:
        self._snapshot(keep_running=True)

    def stopping_snapshot(self) -> None:
        self._snapshot(keep_running=False)

    def pause(self) -> None:
        """Of a VM that was itself restored, so that few pages are written."""
        sandbox = self.api.create()
        first = sandbox.pause()
        files = write_noise(sandbox.resume(), "unsynced")
        held, start = hold_in_memory(sandbox), self.daemon.log_path.stat().st_size

        reply = self._post(self.api, f"{sandbox.session_path}/stop", {"processes": True})

        # A dead disk server ends the session, and so may a failure of the database.
        server_died = self._plan[1] == Fault.DIE and self.faults.victim != self.daemon.pid
        in_doubt = "SQLite" in self.daemon.log(start)
        if not reply and (server_died or in_doubt):
            self.api.request("POST", f"{sandbox.session_path}/stop")
        elif not reply and sandbox.status() == "running":
            assert recall(sandbox) == held
        for snapshot in self.api.snapshots(name=sandbox.name):
            if snapshot.get("processes") and snapshot["id"] != first["id"]:
                restored = self.api.restore(snapshot["id"], persistent=False)
                assert (recall(restored), restored.read("unsynced")) == (held, files["unsynced"])
        if reply:
            assert recall(sandbox.resume()) == held

    def collection(self) -> None:
        """With one pack to remove, one to rewrite and one to leave."""
        sandbox = self.api.create()
        files = write_noise(sandbox, "kept")
        sandbox.sh("head -c 2000000 /dev/urandom > bulk")
        to_delete = [sandbox.snapshot(keep_running=True)]
        sandbox.sh("dd if=/dev/zero of=bulk bs=1M count=2 conv=notrunc")
        kept = sandbox.snapshot(keep_running=True)
        to_delete.append(sandbox.snapshot())
        for snapshot in to_delete:
            self.api.delete(f"/v2/sandboxes/snapshots/{snapshot['id']}")

        reply = self._post(self.daemon.operator, "/operator/gc", {})

        if reply and not self.faults.fired:
            assert reply.json()["packsRemoved"] and reply.json()["packsRewritten"]
        assert_clean(self.daemon)
        self._assert_holds(kept["id"], files)
        assert collect(self.daemon)["storedBytes"] < 1_000_000


def write_noise(sandbox: Sandbox, name: str) -> dict[str, bytes]:
    content = os.urandom(FILE_BYTES)
    sandbox.write(name, content)
    return {name: content}
