"""What every group of measurements works with: a daemon, the tree, and a place for results."""

import contextlib
import functools
import os
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Callable, Iterator, Mapping, Optional, Sequence

from harness import BUILD, Api, Daemon, Sandbox
from harness.debian_image import debian_tar

from .podman import Podman, podman_in
from .results import Results
from .rows import US

# Room for the tree and its copies in the guest's page cache, as the peers have in the host's.
ROOMY = {"vcpus": 2, "memory": 4096}
WRITE_TREE = "cp -a /usr /tree"
NODE_AND_PYTHON = "node -e 1; python3 -c 'import asyncio'"
# Time for work that an earlier step left in the background, such as replacing a spare machine.
SETTLE_S = 0.3


def read_every_file(directory: object) -> str:
    """Through a pipe, because tar reads no file when it writes to /dev/null."""
    return f"tar -C {directory} -cf - . | wc -c"


def timed(action: Callable[..., object], *args: Any, **keywords: Any) -> float:
    start = time.perf_counter()
    action(*args, **keywords)
    return time.perf_counter() - start


def shell(script: str, cwd: Optional[Path] = None, env: Optional[Mapping[str, str]] = None) -> str:
    return subprocess.check_output(["bash", "-eo", "pipefail", "-c", script], cwd=cwd, text=True,
                                   env={**os.environ, **(env or {})}, stdin=subprocess.DEVNULL)


def cpu_ticks() -> tuple[int, int]:
    """The whole machine's: those that were idle, and all."""
    ticks = [int(word) for word in Path("/proc/stat").read_text().split()[1:9]]
    return ticks[3] + ticks[4], sum(ticks)


def quiesce() -> None:
    """So that nobody's time includes the writing back of someone else's files."""
    os.sync()
    time.sleep(SETTLE_S)


def bytes_beneath(directory: Path) -> int:
    return sum(path.stat().st_size for path in directory.rglob("*") if path.is_file())


def proc_bytes(pid: int, file: str, name: str) -> int:
    """A figure from /proc/PID/FILE, or 0 if the process has gone."""
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        for line in Path(f"/proc/{pid}/{file}").read_text().splitlines():
            if line.startswith(f"{name}:"):
                return int(line.split()[1]) * 1024
    return 0


def total_pss(daemon: Daemon) -> int:
    pids = [daemon.pid, *daemon.descendants()]
    return sum(proc_bytes(pid, "smaps_rollup", "Pss") for pid in pids)


def first_command(start: Callable[[], Sandbox]) -> tuple[float, Sandbox]:
    """The time from asking for a sandbox to the exit of its first command."""
    time.sleep(SETTLE_S)
    began = time.perf_counter()
    sandbox = start()
    if sandbox.run("true").exit_code != 0:
        raise RuntimeError("`true` failed in a new sandbox")
    return time.perf_counter() - began, sandbox


def time_restore(api: Api, snapshot_id: str) -> float:
    seconds, sandbox = first_command(lambda: api.restore(snapshot_id, resources=ROOMY))
    sandbox.delete()
    return seconds


def time_small_snapshot(sandbox: Sandbox) -> float:
    time.sleep(SETTLE_S)
    sandbox.sh("date >> /tree/edited", sudo=True)
    return timed(sandbox.snapshot, keep_running=True)


def sandbox_with_copies(api: Api, copies: int) -> Sandbox:
    sandbox = api.create(resources=ROOMY)
    sandbox.sh(WRITE_TREE, sudo=True)
    for number in range(1, copies):
        sandbox.sh(f"{WRITE_TREE}{number}", sudo=True)
    return sandbox


@dataclass
class Rig:
    rounds: int
    results: Results
    scratch: Path
    build: Path = BUILD
    with_peers: bool = True
    runtime: str = "container"
    rows: set[str] = field(default_factory=set)
    # Snapshots that take long to make, by name. They last as long as the shared daemon's data.
    prepared: dict[str, str] = field(default_factory=dict)

    def wants(self, *keys: str) -> bool:
        return not self.rows.isdisjoint(keys)

    @property
    def has_peers(self) -> bool:
        """Other tools run on the host's kernel, so they stand beside containers only."""
        return self.with_peers and self.runtime == "container"

    def record(self, key: str, value: float, subject: str = US) -> None:
        if self.wants(key):
            self.results.add(self.runtime, key, subject, value)

    def each_round(self, group: str, heavy: bool = False) -> Iterator[int]:
        """What is heavy takes minutes in an emulated VM, so VMs do it once."""
        rounds = 1 if heavy and self.runtime == "vm" else self.rounds
        for number in range(rounds):
            if rounds > 1:
                print(f"{self.runtime}, {group}: round {number + 1} of {rounds}", file=sys.stderr)
            yield number

    def switch_to(self, runtime: str, rows: set[str]) -> None:
        if runtime != self.runtime and "shared" in vars(self):
            self.shared[0].runtime = runtime
            self.shared[0].restart()
        self.runtime, self.rows = runtime, rows

    @functools.cached_property
    def rootfs(self) -> Path:
        """The Debian image's files, on the host. Its /usr is the tree."""
        rootfs = self.scratch / "rootfs"
        rootfs.mkdir()
        shell(f"tar -xf {debian_tar()} --exclude='./dev/*'", cwd=rootfs)
        files = [path for path in (rootfs / "usr").rglob("*") if not path.is_symlink()]
        sizes = [path.stat().st_size for path in files if path.is_file()]
        self.results.setting["Tree"] = f"{sum(sizes) / 1e6:.0f} MB in {len(sizes):,} files"
        return rootfs

    @contextlib.contextmanager
    def daemon(self, flags: Sequence[str] = (), env: Optional[Mapping[str, str]] = None,
               debian: bool = True, **options: Any) -> Iterator[tuple[Daemon, Api]]:
        """A new daemon and a project. Its default image is Debian, or else BusyBox."""
        with Daemon(self.runtime, flags=flags, env=env, build=self.build, local=True,
                    network=True, busybox=not debian, **options) as daemon:
            if debian:
                # images/install-default uses flags that an older build under comparison lacks.
                daemon.cli("image", "import", "default", debian_tar(), "--user", "sandbox",
                           "--workdir", "/vercel/sandbox", timeout=600)
            api = daemon.new_project()
            quiesce()
            yield daemon, api

    @functools.cached_property
    def shared(self) -> tuple[Daemon, Api]:
        """One Debian daemon for the groups that need none of their own."""
        return self.cleanup.enter_context(self.daemon())

    @functools.cached_property
    def podman(self) -> Podman:
        return self.cleanup.enter_context(podman_in(self.scratch / "podman"))

    @functools.cached_property
    def cleanup(self) -> contextlib.ExitStack:
        return contextlib.ExitStack()
