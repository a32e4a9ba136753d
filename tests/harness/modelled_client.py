"""A client that works at random on a daemon that keeps dying, and knows what it was promised."""

import http.client
import itertools
import random
import threading
from collections import Counter
from collections.abc import Callable
from typing import Optional

from .api import Api
from .client import ApiError
from .sandbox import Result, Sandbox
from .waiting import wait_until

Files = dict[str, str]  # each name with its SHA-256

MAX_SANDBOXES = 2
MAX_SNAPSHOTS = 6
FILE_NAMES = [f"file{number}" for number in range(6)]
FILE_SIZES = [1, 5_000, 70_000, 400_000, 1_500_000]
LOSSES = {"snapshot_not_found", "not_found"}


class Interrupted(Exception):
    """A crash kept the call from finishing. It may or may not have had its effect."""


def run(sandbox: Sandbox, script: str) -> str:
    body = {"command": "sh", "args": ["-ec", script], "wait": True, "logs": True}
    reply = sandbox.client.request("POST", f"{sandbox.session_path}/cmd", body)
    if reply.code == "guest_unavailable":
        sandbox.stop()  # the host leaves a session whose agent has died to its tenant
    lines = reply.ok().lines()
    if not lines or lines[-1].get("command", {}).get("exitCode") != 0:
        raise Interrupted(f"{script}: {lines[-3:]}")
    return Result.from_stream(lines).stdout


class ModelledClient:
    def __init__(self, api: Api, label: str, seed: int) -> None:
        self.api = api
        self.counts: Counter[str] = Counter()
        self.steps = 0
        self._random = random.Random(f"{seed} {label}")
        self._names = (f"{label}-{number}" for number in itertools.count())
        self._sandboxes: dict[str, Files] = {}  # what each has synced
        self._snapshots: dict[str, Files] = {}  # those that were acknowledged
        self._last_failure: Optional[Exception] = None

    def work(self, done: threading.Event) -> None:
        steps = {self._create: 2, self._write: 6, self._snapshot: 4, self._fork: 2, self._stop: 1,
                 self._delete_sandbox: 2, self._delete_snapshot: 1}
        while not done.is_set():
            (step,) = self._random.choices(list(steps), list(steps.values()))
            self._insist(lambda: self.api.get("/health"))
            finished = self._attempt(step if self._sandboxes else self._create)
            self.counts["steps" if finished else "steps interrupted"] += 1
            self.steps += 1

    def check_the_rest(self) -> None:
        while self._snapshots:
            self._delete_snapshot()
        while self._sandboxes:
            self._delete_sandbox()

    def _attempt(self, action: Callable[[], object]) -> bool:
        try:
            action()
            return True
        except (OSError, http.client.HTTPException, Interrupted, ApiError) as failure:
            if isinstance(failure, ApiError) and failure.code in LOSSES:
                raise
            self._last_failure = failure
            return False

    def _insist(self, action: Callable[[], object]) -> None:
        try:
            wait_until(lambda: self._attempt(action))
        except TimeoutError:
            raise AssertionError(f"a call keeps failing: {self._last_failure!r}") from None

    def _resume(self, name: str) -> Sandbox:
        return Sandbox(self.api, self.api.get(f"/v2/sandboxes/{name}", resume=True))

    def _remove(self, name: str) -> None:
        def remove() -> None:
            reply = self.api.request("DELETE", f"/v2/sandboxes/{name}")
            if reply.status != 404:
                reply.ok()

        self._insist(remove)

    def _pick(self) -> str:
        return self._random.choice(list(self._sandboxes))

    def _assert_holds(self, sandbox: Sandbox, files: Files, what: str) -> None:
        listing = run(sandbox, f"sha256sum /dev/null {' '.join(files)}").splitlines()[1:]
        found = {name: digest for digest, name in map(str.split, listing)}
        assert found == files, f"{what} holds {found}, and should hold {files}"

    def _add(self, start: Callable[[str], object], files: Files) -> None:
        name = next(self._names)
        if not self._attempt(lambda: start(name)):
            self._remove(name)
            raise Interrupted(f"starting {name}")
        self._sandboxes[name] = dict(files)
        if len(self._sandboxes) > MAX_SANDBOXES:
            self._delete_sandbox()

    def _create(self) -> None:
        if self._snapshots and self._random.random() < 0.7:
            source = self._random.choice(list(self._snapshots))
            self._add(lambda name: self.api.restore(source, name=name), self._snapshots[source])
        else:
            self._add(lambda name: self.api.create(name=name), {})

    def _fork(self) -> None:
        source = self._pick()
        self._add(lambda name: self.api.sandbox(source).fork(name=name, live=True),
                  self._sandboxes[source])
        self.counts["forks"] += 1

    def _overwrite(self, sandbox: Sandbox, then: str) -> Files:
        name, size = self._random.choice(FILE_NAMES), self._random.choice(FILE_SIZES)
        self._sandboxes[sandbox.name].pop(name, None)
        script = f"head -c {size} /dev/urandom > {name}; sha256sum {name}; {then.format(name)}"
        return {name: run(sandbox, script).split()[0]}

    def _write(self) -> None:
        sandbox = self._resume(self._pick())
        written = self._overwrite(sandbox, "sync {} .")
        self._sandboxes[sandbox.name].update(written)

    def _snapshot(self) -> None:
        sandbox = self._resume(self._pick())
        unsynced = self._overwrite(sandbox, "")
        snapshot = sandbox.snapshot(keep_running=self._random.random() < 0.7)
        # One that was not frozen may be of a disk whose machine had just been killed.
        flushed = unsynced if snapshot["consistency"] == "frozen" else {}
        self._sandboxes[sandbox.name].update(flushed)
        self._snapshots[snapshot["id"]] = dict(self._sandboxes[sandbox.name])
        self.counts["snapshots acknowledged"] += 1
        if len(self._snapshots) > MAX_SNAPSHOTS:
            self._delete_snapshot()

    def _stop(self) -> None:
        self.api.sandbox(self._pick()).stop()

    def _delete_sandbox(self) -> None:
        name = self._pick()
        files = self._sandboxes.pop(name)
        self._insist(lambda: self._assert_holds(self._resume(name), files, name))
        self.counts["sandboxes checked"] += 1
        self._remove(name)
        for snapshot in self.api.snapshots(name=name):
            if snapshot["status"] == "created" and snapshot["creationMethod"] != "manual":
                self._delete_unless_current(snapshot["id"])

    def _check_snapshot(self, snapshot_id: str, files: Files) -> None:
        name = next(self._names)
        try:
            restored = self.api.restore(snapshot_id, name=name, persistent=False)
            self._assert_holds(restored, files, snapshot_id)
        finally:
            self._remove(name)

    def _delete_snapshot(self) -> None:
        if not self._snapshots:
            return
        snapshot_id = self._random.choice(list(self._snapshots))
        files = self._snapshots.pop(snapshot_id)
        self._insist(lambda: self._check_snapshot(snapshot_id, files))
        self.counts["snapshots checked"] += 1
        self._delete_unless_current(snapshot_id)

    def _delete_unless_current(self, snapshot_id: str) -> None:
        records = [self.api.sandbox(name).record for name in self._sandboxes]
        if all(record.get("currentSnapshotId") != snapshot_id for record in records):
            self.api.delete(f"/v2/sandboxes/snapshots/{snapshot_id}")
