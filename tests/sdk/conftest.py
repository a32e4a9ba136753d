"""Node programs, run against a daemon whose default image is the Debian one."""

import contextlib
import os
import pty
import select
import subprocess
import termios
from pathlib import Path

import pytest

from harness import Daemon, npm_registry
from harness.places import is_cut_off
from harness.processes import listening_addresses
from harness.waiting import TIMEOUT_S

HERE = Path(__file__).parent


class Node:
    """Runs node with a project's URL and token, and lets it connect to nothing else."""

    def __init__(self, daemon, home):
        self.api = daemon.api
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(home),
            "TMPDIR": str(home),
            "NO_COLOR": "1",
            "NODE_COMPILE_CACHE": str(home.parent / "compiled"),
            "NODE_OPTIONS": f"--no-warnings --import {(HERE / 'only-daemon.ts').as_uri()}",
            "TEST_ALLOWED_ADDRESSES": " ".join(listening_addresses(daemon.pid)),
            "FIRSTHAND_URL": daemon.url,
            "FIRSTHAND_TOKEN": self.api.token,
        }

    def __call__(self, *words, status=0, env=None):
        done = subprocess.run(
            ["node", *words], cwd=HERE, env={**self.env, **(env or {})}, input="",
            capture_output=True, text=True,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def at_terminal(self, *words, prompt, typed, status=0):
        """Types once the prompt shows, since spinners discard input. Returns all that showed."""
        terminal, its_end = pty.openpty()
        termios.tcsetwinsize(terminal, (24, 80))
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), its_end)
        with subprocess.Popen(["node", *words], cwd=HERE, env=self.env, **streams) as process:
            os.close(its_end)
            shown = b""
            try:
                while select.select([terminal], [], [], TIMEOUT_S)[0]:
                    shown += os.read(terminal, 4096)
                    if typed and prompt.encode() in shown:
                        os.write(terminal, typed.encode())
                        typed = ""
            except OSError:  # the program has closed its end
                process.wait()
            finally:
                process.kill()
                os.close(terminal)
        assert process.returncode == status, shown
        return shown.decode()


@pytest.fixture(scope="session")
def cut_off():
    if not is_cut_off():
        pytest.fail("run these through tests/sdk/run, which cuts them off from the network")


@pytest.fixture
def npm_registry_url(cut_off):
    with npm_registry.serving(Path(os.environ["TEST_JOB_PACKAGES"])) as url:
        yield url


@pytest.fixture(scope="session")
def debian_daemons(cut_off):
    """Gives one for a runtime, started on first use."""
    flags = ["--open-range", f"{npm_registry.ADDRESS}/32"]
    daemons = {}
    with contextlib.ExitStack() as stack:
        def get(runtime):
            if runtime not in daemons:
                daemon = Daemon(runtime, flags=flags, busybox=False, network=True)
                daemons[runtime] = stack.enter_context(daemon)
                daemons[runtime].debian("default")
            return daemons[runtime]

        yield get


@pytest.fixture
def node(debian_daemons, runtime, tmp_path):
    daemon = debian_daemons(runtime)
    yield Node(daemon, tmp_path)
    print(daemon.log()[-4000:])
    for record in daemon.api.sandboxes():
        daemon.api.delete(f"/v2/sandboxes/{record['name']}")
