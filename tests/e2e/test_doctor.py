"""`firsthand doctor` says ready only after it has started a sandbox, and leaves nothing behind."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

import pytest

from harness import wait_until
from harness.cli import Cli

pytestmark = pytest.mark.local_backends


def processes_with(variable):
    """The daemon, the launcher and the commands all inherit the environment."""
    found = []
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if variable.encode() in (entry / "environ").read_bytes().split(b"\0"):
                found.append((entry / "cmdline").read_bytes())
    return found


@pytest.fixture
def doctor(runtime, tmp_path):
    """The command line, with a temporary directory that it has to leave empty."""
    temporary = tmp_path / "temporary"
    temporary.mkdir()
    yield Cli({"TMPDIR": str(temporary)})
    assert list(temporary.iterdir()) == []
    assert processes_with(f"TMPDIR={temporary}") == []


@pytest.fixture
def replace_program(tmp_path):
    """Puts a shell script in the place of a program, and gives the environment that finds it."""
    def replace(name, script):
        path = tmp_path / name
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
        return {"PATH": f"{tmp_path}:{os.environ['PATH']}", "FIRSTHAND_OCI_RUNTIME": "runc"}

    return replace


def rows_of(report, status):
    return {row["name"]: row["detail"] for row in report["checks"] if row["status"] == status}


@pytest.mark.runtime("container")
def test_it_starts_a_sandbox_without_touching_the_real_daemon(doctor, tmp_path):
    real = tmp_path / "real"
    real.mkdir()
    report = doctor.json("doctor", "--runtime", "container", env={
        "FIRSTHAND_DATA_DIR": str(real), "FIRSTHAND_DATABASE": str(real / "absent/records.db"),
        "FIRSTHAND_URL": "http://127.0.0.1:1", "FIRSTHAND_TOKEN": "another-daemons",
    })
    assert report["ready"] and "one was started" in rows_of(report, "ok")["sandbox"]
    assert list(real.iterdir()) == []


@pytest.mark.runtime("container")
def test_an_oci_runtime_that_starts_no_container_is_not_ready(doctor, replace_program):
    env = replace_program("runc", "echo 'the mappings do not match' >&2; exit 1")
    report = doctor.json("doctor", "--runtime", "container", env=env, status=1)
    assert not report["ready"] and "containers" in rows_of(report, "ok")
    assert list(rows_of(report, "missing")) == ["sandbox"]
    assert "the mappings do not match" in rows_of(report, "missing")["sandbox"]

    shown = doctor("doctor", "--runtime", "container", env=env, status=1).stdout
    assert "the mappings do not match" in shown and "Not ready" in shown and "Ready" not in shown


@pytest.mark.runtime("container")
def test_an_interrupted_doctor_leaves_nothing(doctor, replace_program, tmp_path):
    reached, released = tmp_path / "reached", tmp_path / "released"
    doctor.env.update(replace_program(
        "runc", f": >{reached}; until [ -e {released} ]; do /bin/sleep 0.05; done; exit 1"))
    with doctor.start("doctor", "--runtime", "container", stdout=subprocess.PIPE) as running:
        try:
            wait_until(reached.exists, "the OCI runtime to be started")
            running.send_signal(signal.SIGINT)
        finally:
            released.touch()
        assert running.communicate(timeout=120)[0] == b""
    assert running.returncode == -signal.SIGINT
