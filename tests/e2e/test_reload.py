"""SIGHUP makes the daemon the installed version, with today's settings, or leaves it as it is."""

import contextlib
import ctypes
import json
import os
import signal
import socket
import ssl
import subprocess
import threading
import time
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from harness import BUILD, Cli, Daemon, available_runtimes, in_background, tar_gz, wait_until
from harness.client import connect
from harness.installation import Installation
from harness.machines import status_of
from harness.processes import children_named, listening_addresses

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can look into the daemon")

PIDFD_GETFD = 438
HEALTH = b"GET /health HTTP/1.1\r\nHost: x\r\n\r\n"

# Stands between the daemon and the real program, and makes the daemon seem to be another.
GO_BETWEEN = """#!/usr/bin/python3
import json, os, socket, subprocess, sys
terms, words = json.loads(os.read(3, 65536)), sys.argv[1:]
{change}
ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
ours.send(json.dumps(terms).encode())
subprocess.run([{program!r}, *words], preexec_fn=lambda: os.dup2(theirs.fileno(), 3),
               close_fds=False)
os.write(3, ours.recv(65536))
"""


@pytest.fixture(scope="module")
def shared_installation():
    with Installation(available_runtimes()[0]) as installation:
        installation.daemon.api.create(name="bystander")
        yield installation


@pytest.fixture
def installation(shared_installation):
    yield shared_installation
    print(shared_installation.daemon.log())
    shared_installation.reset()


@pytest.fixture
def new_installation():
    with Installation(available_runtimes()[0], busybox=False) as installation:
        yield installation
        print(installation.daemon.log())


def make_certificate(directory):
    subprocess.run(
        ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
         "-nodes", "-subj", "/CN=test", "-keyout", directory / "key", "-out", directory / "cert"],
        check=True, capture_output=True)
    return (directory / "cert").read_text()


def running_program(pid):
    return Path(f"/proc/{pid}/exe").stat().st_ino


def assert_refused(daemon, reason):
    with pytest.raises(AssertionError, match=f"the reload is refused.*{reason}"):
        daemon.reload()
    assert daemon.api.sandbox("bystander").sh("echo alive") == "alive\n"


def test_new_settings_and_a_certificate_that_only_root_can_read_take_effect(tmp_path):
    tmp_path.chmod(0o700)
    first, config = make_certificate(tmp_path), tmp_path / "conf"
    tls = f"tls-cert = {tmp_path}/cert\ntls-key = {tmp_path}/key\n"
    config.write_text(tls)
    flags = ["--config", str(config)]
    with Daemon(flags=flags, data_dir=tmp_path / "data", busybox=False) as daemon:
        address, uid = ("127.0.0.1", urlsplit(daemon.url).port), status_of(daemon.pid)["Uid"]
        assert ssl.get_server_certificate(address) == first
        second = make_certificate(tmp_path)
        config.write_text(tls + "preview-domain = renewed.example\n")
        daemon.reload()
        assert ssl.get_server_certificate(address) == second != first
        assert "exposed ports are at http://*.renewed.example" in daemon.log()
        assert status_of(daemon.pid)["Uid"] == uid


@needs_root
def test_the_replaced_program_runs_and_the_old_launcher_goes(new_installation):
    installation = new_installation
    daemon = installation.daemon
    addresses = sorted(listening_addresses(daemon.pid))
    (launcher,) = children_named(daemon.pid, "firsthand-launcher")
    installation.install((BUILD / "firsthand").read_bytes())
    assert running_program(daemon.pid) != installation.program.stat().st_ino
    daemon.reload()
    assert running_program(daemon.pid) == installation.program.stat().st_ino
    assert status_of(daemon.pid)["Name"] == ["firsthand"]
    assert sorted(listening_addresses(daemon.pid)) == addresses
    wait_until(lambda: not Path(f"/proc/{launcher}").exists(), "the old launcher to be reaped", 30)


@needs_root
def test_no_connection_is_refused_on_any_listener(installation):
    daemon, done = installation.daemon, threading.Event()
    daemon.api.close()

    def keep_connecting(address):
        count = 0
        while not done.is_set():
            with connect(address) as stream:
                stream.sendall(HEALTH)
                assert stream.recv(4096).startswith(b"HTTP/1.1 ")
            count += 1
        return count

    addresses = [f"http://{address}" for address in listening_addresses(daemon.pid)]
    assert len(addresses) == 3
    clients = [in_background(keep_connecting, address)
               for address in [*addresses, daemon.operator.locate()]]
    try:
        for _ in range(3):
            daemon.reload()
    finally:
        done.set()
    assert all(client.result() > 0 for client in clients)


def test_a_request_in_progress_is_finished_and_no_connection_is_kept_alive():
    body = b'{"name": "slow"}'
    head = (b"POST /operator/projects HTTP/1.1\r\nHost: x\r\nExpect: 100-continue\r\n"
            b"Content-Length: %d\r\n\r\n" % len(body))
    with Daemon(pausable=True, busybox=False) as daemon, contextlib.ExitStack() as stack:
        brief, slow, idle = (stack.enter_context(daemon.operator.connect()) for _ in range(3))
        daemon.operator.get("/health")  # so those three have been accepted
        with daemon.pause("drain-before-refusing") as draining:
            reload = in_background(daemon.reload)
            draining.wait()
            brief.sendall(HEALTH)
            assert b"Connection: close" in brief.recv(4096)
            slow.sendall(head)
            assert b" 100 " in slow.recv(4096)
        assert idle.recv(4096) == b""
        time.sleep(0.3)  # A reload that did not wait would be over by now.
        slow.sendall(body)
        assert slow.recv(4096).startswith(b"HTTP/1.1 20")
        reload.result()


@pytest.mark.parametrize("settings, reason", [
    ("spares = many", "line 2: spares"),
    ("tls-cert = /etc/passwd\ntls-key = /etc/passwd", "holds no PEM certificate"),
    ("preview-listen = 127.0.0.1:0", "a change of preview-listen needs a restart"),
    ("user = nobody", "a change of user needs a restart"),
    ("database = other.db", "a change of database needs a restart"),
    ("advertise = nonsense", "a change of advertise needs a restart"),
    ("store = other", "a change of store needs a restart"),
])
def test_settings_that_are_broken_or_fixed_leave_the_daemon_serving(installation, settings, reason):
    installation.configure(settings)
    assert_refused(installation.daemon, reason)


@pytest.mark.parametrize("content", [b"\x7fELF and no more", b"#!/bin/sh\nexit 1\n", None])
def test_a_broken_or_missing_program_leaves_the_daemon_serving(installation, content):
    installation.install(content)
    assert_refused(installation.daemon, "could not be run, or ended without an answer")


def test_a_missing_helper_leaves_the_daemon_serving(installation):
    installation.program.with_name("firsthand-disk").unlink()
    assert_refused(installation.daemon, "firsthand-disk is missing")


@needs_root
def test_a_program_that_only_root_may_run_leaves_the_daemon_serving(installation):
    installation.install((BUILD / "firsthand").read_bytes(), mode=0o700)
    assert_refused(installation.daemon, "as the daemon's user")


SHARED = "terms['settings']['database'] = 'postgres:///x'; words += ['--database=postgres:///x']"


@pytest.mark.parametrize("change, reason", [
    ("terms['versions'][0] += 1", "cannot take over from this one"),
    ("terms['versions'][-1] += 1", "cannot take over from this one"),
    ("terms['schema'] += 1", "too old for the database's schema"),
    (f"terms['schema'] -= 1; {SHARED}", "has to migrate the shared database"),
    ("terms['directory'][1] += 1", "the data directory has been moved"),
    pytest.param("", "a change of the daemon's account", marks=needs_root),
])
def test_a_version_that_could_not_take_over_is_refused(installation, change, reason):
    script = GO_BETWEEN.format(change=change, program=str(BUILD / "firsthand"))
    installation.install(script.encode())
    assert_refused(installation.daemon, reason)


def test_sigterm_stops_a_daemon_whose_reload_hangs(new_installation):
    daemon = new_installation.daemon
    new_installation.install(Installation.HANGING_PROGRAM)
    os.kill(daemon.pid, signal.SIGHUP)
    wait_until(lambda: "hanging" in daemon.log(), "the program to run")
    assert daemon.anonymous.request("GET", "/health").status == 200
    daemon.stop()
    assert "refused" not in daemon.log()


@pytest.mark.one_runtime
def test_a_reload_waits_for_an_upload_and_sigterm_meanwhile_stops_in_order(new_daemon):
    daemon = new_daemon()
    sandbox, archive = daemon.api.create(), tar_gz({"tmp/file": "whole"})

    @contextlib.contextmanager
    def reload_held_up_by_upload():
        begun, released = threading.Event(), threading.Event()

        def pieces():
            yield archive[:20]
            begun.set()
            released.wait()
            yield archive[20:]

        upload, since = in_background(sandbox.upload, pieces()), len(daemon.log())
        begun.wait()
        sandbox.sh("true")
        reload = in_background(daemon.reload)
        try:
            wait_until(lambda: "the reload waits" in daemon.log(since), "the reload to wait")
            yield upload, reload
        finally:
            released.set()

    with reload_held_up_by_upload() as (upload, reload):
        with daemon.anonymous.connect() as stream:
            stream.sendall(HEALTH)
            assert b" 200 " in stream.recv(4096)
    upload.result(), reload.result()
    assert sandbox.read("/tmp/file") == b"whole"

    with reload_held_up_by_upload():
        daemon.stop()
    daemon.start()
    assert sandbox.status() == "stopped" and sandbox.resume().read("/tmp/file") == b"whole"


def test_exec_goes_through_a_reload_and_a_crash_with_all_its_input_and_output(new_daemon):
    daemon = new_daemon()
    daemon.cli("create", "box", "--vcpus", "1", "--memory", "256M", "--timeout", "30m")
    script = 'echo >>starts; while read -r line; do echo "$line"; echo "!$line" >&2; done; exit 7'
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with daemon.cli.start("exec", "box", "--", "sh", "-c", script, bufsize=0, **pipes) as client:
        try:
            def crash():
                daemon.kill()
                client.stdin.write(b"unattended\n")
                daemon.start()
                assert client.stdout.readline() == b"unattended\n"

            for number, event in enumerate([daemon.reload, crash]):
                client.stdin.write(b"%d\n" % number)
                assert client.stdout.readline() == b"%d\n" % number
                event()
            output, errors = client.communicate(b"last\n", 120)
        finally:
            client.kill()
    assert (output, errors, client.returncode) == (b"last\n", b"!0\n!1\n!unattended\n!last\n", 7)
    assert daemon.cli("exec", "box", "--", "cat", "starts").stdout == "\n"
    assert "the reload cuts" not in daemon.log()


def test_exec_does_not_ask_again_for_a_start_that_got_no_answer():
    def answer(stream):
        with stream:
            while (request := stream.recv(65536)).startswith(b"GET"):
                body = json.dumps({"sandbox": {"name": "box", "status": "running"},
                                   "session": {"id": "sbx_1", "status": "running"}}).encode()
                stream.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % len(body) + body)
            starts.extend([request] if request.startswith(b"POST") else [])

    def serve():
        while True:
            in_background(answer, listener.accept()[0])

    starts = []
    with socket.create_server(("127.0.0.1", 0)) as listener:
        in_background(serve)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        done = Cli()("exec", "box", "--url", url, "--token", "t", "--", "true", status=125)
        listener.shutdown(socket.SHUT_RDWR)
    assert "may or may not have started" in done.stderr and len(starts) == 1


@pytest.mark.runtime("vm")
def test_a_daemon_without_root_reloads(new_daemon):
    daemon = new_daemon(as_user=True)
    sandbox = daemon.api.create()
    boot = sandbox.sh("cat /proc/sys/kernel/random/boot_id")
    daemon.api.close()
    daemon.reload()
    assert sandbox.sh("cat /proc/sys/kernel/random/boot_id") == boot


@pytest.mark.one_runtime
def test_a_parent_starts_a_crashed_daemon_again_and_passes_on_signals(new_daemon, tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0{tmp_path}")
        systemd.settimeout(120)
        daemon = new_daemon(flags=["--respawn"], env={"NOTIFY_SOCKET": f"@{tmp_path}"})
        assert systemd.recv(1024) == b"READY=1"
        daemon.cli("create", "box", "--vcpus", "1", "--memory", "256M", "--timeout", "30m")
        session = daemon.cli.json("show", "box")["currentSessionId"]

        (first,) = children_named(daemon.pid, "/firsthand")
        os.kill(first, signal.SIGKILL)
        assert systemd.recv(1024) == b"READY=1"
        daemon.reload()
        assert systemd.recv(1024).startswith(b"RELOADING=1") and systemd.recv(1024) == b"READY=1"
        daemon.cli("exec", "box", "--", "true")
        assert daemon.cli.json("show", "box")["currentSessionId"] == session

        # A daemon that was taken over could write anything to its parent, which is root.
        (second,) = children_named(daemon.pid, "/firsthand")
        with open(os.pidfd_open(second)) as process:
            to_parent = ctypes.CDLL(None).syscall(PIDFD_GETFD, process.fileno(), 3, 0)
        with socket.socket(fileno=to_parent) as forged:
            forged.send(b"MAINPID=1\nSTATUS=a\rMAINPID=1\nSTATUS=b")
        assert systemd.recv(1024) == b"STATUS=b"

        daemon.stop()
        assert systemd.recv(1024) == b"STOPPING=1"


def test_a_parent_ends_with_a_daemon_whose_first_start_fails(installation):
    words = ["serve", "--respawn", "--data-dir", installation.daemon.data_dir, "--no-network"]
    assert "another daemon is using" in Cli()(*words, status=1, timeout=30).stderr
