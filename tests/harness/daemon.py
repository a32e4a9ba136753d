"""A real daemon, in a temporary directory and on a port of its own."""

import contextlib
import functools
import json
import os
import re
import secrets
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path
from typing import Mapping, Optional, Sequence

from . import unprivileged
from .api import Api
from .cli import Cli, check_for_sanitizer_report
from .client import Address, Client
from .debian_image import debian_tar, interpreter_tar
from .pause import Pause
from .places import BUILD, ROOT, VMM, available_runtimes, clean_environment, is_cut_off
from .processes import descendants_of
from .waiting import TIMEOUT_S, wait_until

DISK_SIZE = "4G"


def shared_backends() -> tuple[list[str], dict[str, str]]:
    """Flags and variables that give a daemon an empty database and store outside its directory.

    FIRSTHAND_TEST_BACKENDS names a program that takes a fresh name, makes both, and prints
    {"flags": ["--database", ..., "--store", ...], "env": {...}}.
    """
    program = os.environ.get("FIRSTHAND_TEST_BACKENDS")
    if not program:
        return [], {}
    made = json.loads(subprocess.check_output([program, f"test{secrets.token_hex(6)}"]))
    return made["flags"], made.get("env", {})


@functools.cache
def prepare_vm(build: Path) -> None:
    Cli(build=build)("vm", "prepare", timeout=None)


class Daemon:
    """Use it in a `with` block, or call start() and close().

    vmm           what runs its VMs; it may be changed before a restart
    flags, env    added to `firsthand serve`; both may be changed before a restart
    prefix        a command to run it under, which must exec it: nsenter, taskset, env
    network       leaves out --no-network; only in a network namespace of the test's own
    by_socket     clients go by operator.sock, since they cannot reach its port
    as_user       runs it without root
    pausable      enables pause()
    local         keeps SQLite and the directory store even under FIRSTHAND_TEST_BACKENDS
    busybox       imports the BusyBox image as "default": user sandbox, in /home/sandbox
    """

    def __init__(
        self,
        runtime: Optional[str] = None,
        *,
        vmm: str = VMM,
        flags: Sequence[str] = (),
        env: Optional[Mapping[str, str]] = None,
        build: Path = BUILD,
        data_dir: Optional[Path] = None,
        prefix: Sequence[str] = (),
        network: bool = False,
        by_socket: bool = False,
        as_user: bool = False,
        pausable: bool = False,
        local: bool = False,
        busybox: bool = True,
    ) -> None:
        if network and not prefix and not is_cut_off():
            raise ValueError("a daemon with a network needs a network namespace of its own")
        self.runtime = runtime or available_runtimes()[0]
        self.vmm = vmm
        self.scratch = Path(tempfile.mkdtemp(prefix="firsthand-test-"))
        self.scratch.chmod(0o711)
        self.data_dir = data_dir or self.scratch / "data"
        self.log_path = self.scratch / "log"
        self.build = self._source_build = build
        self.prefix = list(prefix)
        if as_user and os.geteuid() == 0:
            self.prefix += unprivileged.become_user(self.scratch)
            self.build = unprivileged.copy_programs(build, self.scratch / "programs")
            self.data_dir = data_dir or self.scratch / "home" / "data"

        apart = network or by_socket  # from the servers on our loopback
        backend_flags, backend_env = ([], {}) if local or apart else shared_backends()
        self.flags = [*backend_flags, *([] if network else ["--no-network"]), *flags]
        self.env = {**backend_env, **(env or {})}
        if pausable:
            self._preload_pause_hook()

        self.url = ""
        self.process: Optional[subprocess.Popen[bytes]] = None
        self.operator = Client(lambda: self.data_dir / "operator.sock")
        self.anonymous = Client(self._address)
        self.cli = Cli({"FIRSTHAND_DATA_DIR": str(self.data_dir)}, self.build)
        self._by_socket = by_socket
        self._needs_busybox = busybox
        self._debian_names: set[str] = set()
        self._api: Optional[Api] = None
        self._clients = [self.operator, self.anonymous]

    def __enter__(self) -> "Daemon":
        try:
            return self.start()
        except BaseException:
            with contextlib.suppress(AssertionError):
                self.close()
            raise

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _address(self) -> Address:
        return self.operator.locate() if self._by_socket else self.url

    def _preload_pause_hook(self) -> None:
        control_dir = self.scratch / "pause"
        control_dir.mkdir()
        control_dir.chmod(0o777)
        self.env["FIRSTHAND_PAUSE_DIR"] = str(control_dir)
        hook = shutil.copy(self.build / "preload_pause.so", self.scratch)
        self.env["LD_PRELOAD"] = f"{hook} {self.env.get('LD_PRELOAD', '')}".strip()

    def _program(self) -> Path:
        """The release's own, unless `env` asks for a hook, which that does not have."""
        hooked = any(name.startswith(("FIRSTHAND_TEST_", "FIRSTHAND_PAUSE_")) for name in self.env)
        return self.build / ("firsthand-hooked" if hooked else "firsthand")

    def _environment(self) -> dict[str, str]:
        env = {"UBSAN_OPTIONS": "print_stacktrace=1", **clean_environment(), **self.env}
        if "LD_PRELOAD" in env:
            env["ASAN_OPTIONS"] = f"verify_asan_link_order=0:{env.get('ASAN_OPTIONS', '')}"
        return env

    def start(self) -> "Daemon":
        """Returns once it is ready. After stop() or kill(), it starts on the same directory."""
        if self.runtime == "vm":
            prepare_vm(self._source_build)
        (self.data_dir / "url").unlink(missing_ok=True)
        command = [
            *self.prefix, str(self._program()), "serve", "--data-dir", str(self.data_dir),
            "--listen", "127.0.0.1:0", "--runtime", self.runtime,
            *(["--vmm", self.vmm] if self.runtime == "vm" and self.vmm != "qemu" else []),
            *self.flags,
        ]
        with self.log_path.open("ab") as log:
            self.process = subprocess.Popen(
                command, env=self._environment(), stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        self.url = wait_until(self._read_url, "the daemon to be ready")
        if self._needs_busybox:
            self.import_busybox("default")
            self._needs_busybox = False
        return self

    def _read_url(self) -> Optional[str]:
        if self.process and (status := self.process.poll()) is not None:
            self.process = None
            raise AssertionError(f"the daemon exited with {status}:\n{self.log()[-4000:]}")
        with contextlib.suppress(FileNotFoundError):
            return (self.data_dir / "url").read_text().strip()
        return None

    def import_busybox(self, name: str, disk_size: str = DISK_SIZE) -> None:
        archive = self.scratch / "busybox.tar"
        subprocess.run([ROOT / "images" / "busybox", archive], check=True)
        self.cli("image", "import", name, archive, "--disk-size", disk_size,
                 "--user", "sandbox", "--workdir", "/home/sandbox")

    def debian(self, name: str = "debian") -> str:
        """Imports the full Debian image, once, and returns its name."""
        if name not in self._debian_names:
            self._install(debian_tar(), "--name", name)
            self._debian_names.add(name)
        return name

    def import_interpreter(self) -> None:
        self._install(interpreter_tar(), "--code-interpreter")

    def _install(self, archive: Path, *flags: str) -> None:
        subprocess.run(
            [ROOT / "images/install-default", "--from", archive, "--disk-size", DISK_SIZE, *flags],
            env={**self.cli.env, "FIRSTHAND": str(self.cli.program)}, check=True,
            stdout=subprocess.DEVNULL,
        )

    @property
    def pid(self) -> int:
        assert self.process, "the daemon is not running"
        return self.process.pid

    def stop(self) -> None:
        """Sends SIGTERM, and fails unless it exits cleanly."""
        process, self.process = self.process, None
        assert process, "the daemon is not running"
        process.terminate()
        try:
            status = process.wait(TIMEOUT_S)
        finally:
            process.kill()
            process.wait()
        check_for_sanitizer_report(self.log())
        if status != 0:
            raise AssertionError(f"the daemon exited with {status}:\n{self.log()[-4000:]}")

    def kill(self) -> None:
        """SIGKILL, for the daemon alone."""
        process, self.process = self.process, None
        assert process, "the daemon is not running"
        process.kill()
        process.wait()

    def reload(self) -> None:
        """Sends SIGHUP, and returns once the new daemon is ready. Fails if it is refused."""
        process, since = self.process, self.log_path.stat().st_size
        assert process, "the daemon is not running"
        process.send_signal(signal.SIGHUP)
        ended = re.compile("is ready at|the reload is refused").search
        poll = process.poll
        wait_until(lambda: ended(self.log(since)) or poll() is not None, "the reload")
        assert "is ready at" in self.log(since), self.log(since)[-4000:]

    def restart(self) -> "Daemon":
        self.stop()
        return self.start()

    def close(self) -> None:
        """Stops it and removes its files. Fails if it crashed or a sanitizer reported."""
        try:
            for client in self._clients:
                client.close()
            if self.process:
                self.stop()
            check_for_sanitizer_report(self.log())
        finally:
            shutil.rmtree(self.scratch, ignore_errors=True)

    def log(self, since: int = 0) -> str:
        """What it and its helpers wrote over all starts, from byte `since` on."""
        with contextlib.suppress(FileNotFoundError), self.log_path.open("rb") as log:
            log.seek(since)
            return log.read().decode(errors="replace")
        return ""

    def descendants(self) -> dict[int, str]:
        """Each live process beneath it, with its command line."""
        return descendants_of(self.pid)

    def new_project(self, name: Optional[str] = None, *flags: str) -> Api:
        name = name or f"project-{secrets.token_hex(4)}"
        api = Api(self._address, self.cli.json("project", "create", name, *flags))
        self._clients.append(api)
        return api

    @property
    def api(self) -> Api:
        """The project that its tests share."""
        self._api = self._api or self.new_project("tests")
        return self._api

    def cli_for(self, api: Api) -> Cli:
        """The command line in that project; `cli` is in the project "default"."""
        env = {"FIRSTHAND_DATA_DIR": str(self.data_dir), "FIRSTHAND_TOKEN": str(api.token)}
        return Cli(env if self._by_socket else {**env, "FIRSTHAND_URL": self.url}, self.build)

    def pause(self, point: str) -> Pause:
        assert "FIRSTHAND_PAUSE_DIR" in self.env, "start the daemon with pausable=True"
        assert point.encode() in self._program().read_bytes(), (
            f"no pause point {point}; after a file's first one, run `ninja reconfigure`"
        )
        return Pause(self.scratch / "pause", point)
