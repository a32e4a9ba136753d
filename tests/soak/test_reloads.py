"""Commands print and read on while their daemon is reloaded and killed under load."""

import contextlib
import hashlib
import http.client
import itertools
import random
import signal
import statistics
import subprocess
import threading
import time
from collections import Counter
from pathlib import Path

import pytest
from harness import available_runtimes, in_background, wait_until
from harness.installation import Installation
from harness.machines import is_running, open_files
from harness.modelled_client import ModelledClient
from harness.storage import assert_clean, assert_nothing_is_kept, delete_everything
from harness.traces import Traces, processes_of

SANDBOXES, MODELLED_CLIENTS = 3, 2
# About when a reload is being prepared, drains, and takes the sandboxes over.
MOMENTS_OF_A_RELOAD_S = [0, 0.5, 1.08]

COUNTER = """echo counter >>starts; n=0
until [ -e done ]; do n=$((n + 1)); echo $n; echo -$n >&2; usleep 20000; done; echo $n >last"""
ECHO = "echo echo >>starts; exec cat"


class Outages:
    """Tells the clients whether a kill may be to blame for a failure."""

    def __init__(self):
        self.edges = 0  # odd while the daemon is down

    @contextlib.contextmanager
    def one(self):
        self.edges += 1
        yield
        self.edges += 1

    def overlap(self, edges_before):
        return edges_before % 2 == 1 or self.edges != edges_before


class Tenant:
    """One sandbox, with two commands that last for the whole test, and a stream of short ones."""

    def __init__(self, daemon, name, directory, stack):
        self.cli, self.name, self.stack = daemon.cli, name, stack
        self.cli("create", name, "--vcpus", "1", "--memory", "256M", "--timeout", "3h")
        self.session = self.cli.json("show", name)["currentSessionId"]
        self.files = {part: directory / f"{name}.{part}" for part in ("out", "err", "echo", "why")}
        self.counter = self._start(COUNTER, "out", "err", subprocess.DEVNULL)
        self.echo = self._start(ECHO, "echo", "why", subprocess.PIPE)
        self.fed = hashlib.sha256()
        self.succeeded, self.unknown = [], []

    def _start(self, script, stdout, stderr, stdin):
        with self.files[stdout].open("wb") as out, self.files[stderr].open("wb") as err:
            client = self.cli.start("exec", self.name, "--", "sh", "-c", script,
                                    stdin=stdin, stdout=out, stderr=err, bufsize=0)
        self.stack.enter_context(client)
        self.stack.callback(client.kill)
        return client

    def sizes(self):
        """Of the two long commands' output, which must both still be running."""
        for client, errors in ((self.counter, "err"), (self.echo, "why")):
            assert client.poll() is None, (self.name, self.files[errors].read_text()[-600:])
        return [self.files[part].stat().st_size for part in ("out", "echo")]

    def feed(self, done):
        for number in itertools.count():
            line = b"%d %b\n" % (number, b"x" * (50_000 if number % 100 == 0 else 20))
            self.fed.update(line)
            self.echo.stdin.write(line)
            if done.wait(0.02):
                return

    def run_short_commands(self, done, outages):
        for word in map(str, itertools.count()):
            before = outages.edges
            result = self.cli("exec", self.name, "--", "sh", "-c", f"echo {word} | tee -a short",
                              status=None)
            if result.returncode == 0:
                assert result.stdout == f"{word}\n"
                self.succeeded.append(word)
            else:
                assert result.returncode == 125 and outages.overlap(before), result
                self.unknown.append(word)
            if done.wait(0.2):
                return

    def read(self, path):
        return self.cli("exec", self.name, "--", "cat", path).stdout

    def finish(self):
        """Returns how many lines the counter printed."""
        self.cli("exec", self.name, "--", "touch", "done")
        self.echo.stdin.close()
        assert (self.counter.wait(120), self.echo.wait(120)) == (0, 0)
        numbers = range(1, int(self.read("last")) + 1)
        assert self.files["out"].read_text().split() == [str(number) for number in numbers]
        assert self.files["err"].read_text().split() == [str(-number) for number in numbers]
        assert hashlib.sha256(self.files["echo"].read_bytes()).digest() == self.fed.digest()
        assert sorted(self.read("starts").split()) == ["counter", "echo"]
        ran = Counter(self.read("short").split())
        assert set(ran.values()) == {1}
        assert set(self.succeeded) <= set(ran) <= {*self.succeeded, *self.unknown}
        assert self.cli.json("show", self.name)["currentSessionId"] == self.session
        return len(numbers)


def keep_snapshotting(daemon, tenants, done):
    taken = 0
    for tenant in itertools.cycle(tenants):
        with contextlib.suppress(OSError, http.client.HTTPException):
            path = f"/v2/sandboxes/sessions/{tenant.session}/snapshot"
            snapshot = daemon.operator.post(path, {"keepRunning": True})["snapshot"]
            taken += 1
            daemon.operator.post(f"/v2/sandboxes/snapshots/{snapshot['id']}/verify")
            daemon.operator.delete(f"/v2/sandboxes/snapshots/{snapshot['id']}")
        if done.wait(0.3):
            return taken


def keep_connecting(daemon, done, outages):
    """Each request has a new connection, and only a kill excuses its failure."""
    answered = 0
    while not done.wait(0.01):
        before = outages.edges
        try:
            with daemon.anonymous.connect() as stream:
                stream.sendall(b"GET /health HTTP/1.1\r\nHost: x\r\n\r\n")
                assert stream.recv(4096).startswith(b"HTTP/1.1 200")
            answered += 1
        except (OSError, AssertionError):
            if not outages.overlap(before):
                raise
    return answered


def holdings(daemon):
    """What an idle daemon holds: descriptors, processes, and children that it has not reaped."""
    children = Path(f"/proc/{daemon.pid}/task").glob("*/children")
    pids = [int(pid) for path in children for pid in path.read_text().split()]
    return (len(open_files(daemon.pid)), len(processes_of(daemon)),
            sum(not is_running(pid) for pid in pids))


def assert_holds_no_more_than(daemon, limits):
    def is_within():
        return all(count <= limit for count, limit in zip(holdings(daemon), limits))

    with contextlib.suppress(TimeoutError):
        wait_until(is_within, timeout=30)
    assert is_within(), (holdings(daemon), limits, processes_of(daemon))


def plan_events(chance, reloads, kills):
    """A kill would hide what reloads leak in the daemon, so a third of those come last."""
    mixed = ["reload"] * (reloads - reloads // 3) + ["kill"] * kills
    chance.shuffle(mixed)
    return mixed + ["reload"] * (reloads // 3)


def describe_times(times):
    return f"{len(times)}, median {statistics.median(times):.2f} s, longest {max(times):.2f} s"


def test_commands_run_on_through_reloads_and_kills(new_daemon, tmp_path, size, seed, figure):
    daemon = new_daemon(local=True, flags=["--spares", "0"])
    idle = holdings(daemon)
    api, traces, outages = daemon.new_project(), Traces(daemon), Outages()
    chance, done, times = random.Random(seed), threading.Event(), {"reload": [], "kill": []}
    clients = [ModelledClient(api, f"client{n}", seed) for n in range(MODELLED_CLIENTS)]

    with contextlib.ExitStack() as stack:
        tenants = [Tenant(daemon, f"tenant{n}", tmp_path, stack) for n in range(SANDBOXES)]
        wait_until(lambda: all(tenant.sizes()[0] for tenant in tenants), "the counters")
        stack.callback(done.set)
        workers = [
            in_background(keep_snapshotting, daemon, tenants, done),
            in_background(keep_connecting, daemon, done, outages),
            *(in_background(client.work, done) for client in clients),
            *(in_background(tenant.feed, done) for tenant in tenants),
            *(in_background(tenant.run_short_commands, done, outages) for tenant in tenants),
        ]

        def sizes():
            for worker in workers:
                if worker.done():
                    worker.result()
            return [size for tenant in tenants for size in tenant.sizes()]

        def await_more_output():
            before = sizes()
            wait_until(lambda: all(new > old for new, old in zip(sizes(), before)), "more output")

        await_more_output()
        for event in plan_events(chance, size(100, 4), size(200, 8)):
            # Some events follow the last one at once, while the clients are still catching up.
            if chance.random() < 0.8:
                await_more_output()
                time.sleep(chance.uniform(0, 0.5))
            traces.note()
            began = time.monotonic()
            if event == "reload":
                daemon.reload()
            else:
                if chance.random() < 0.2:
                    daemon.process.send_signal(signal.SIGHUP)
                    time.sleep(chance.choice(MOMENTS_OF_A_RELOAD_S) + chance.uniform(0, 0.1))
                    began = time.monotonic()
                with outages.one():
                    daemon.kill()
                    daemon.start()
            times[event].append(time.monotonic() - began)
        done.set()
        snapshots, connections, *_ = [worker.result(240) for worker in workers]
        lines = sum(tenant.finish() for tenant in tenants)

    assert_clean(daemon)
    for client in clients:
        client.check_the_rest()
    figure(f"reloads: {describe_times(times['reload'])}; kills: {describe_times(times['kill'])}")
    figure(f"{lines} numbered lines; {sum(t.files['echo'].stat().st_size for t in tenants)} bytes "
           f"echoed; {snapshots} live snapshots; {connections} new connections answered")
    figure(f"short commands: {sum(len(tenant.succeeded) for tenant in tenants)} succeeded, and "
           f"{sum(len(tenant.unknown) for tenant in tenants)} met a kill")
    figure(f"other clients: {dict(sum((client.counts for client in clients), Counter()))}")

    daemon.cli("rm", *(tenant.name for tenant in tenants))
    delete_everything(api)
    assert_nothing_is_kept(daemon, api)
    assert [*daemon.data_dir.glob("disks/*"), *daemon.data_dir.glob("unfinished/*")] == []
    daemon.reload()  # It closes the clients' idle connections.
    assert_holds_no_more_than(daemon, idle)
    figure(f"descriptors, processes and zombies: {idle} before, {holdings(daemon)} after")
    daemon.stop()
    traces.assert_gone()
    figure(f"seen and gone: {len(traces.processes)} processes, {len(traces.loops)} loop devices")


@pytest.mark.not_short
def test_a_reload_gives_up_on_a_program_that_hangs():
    with Installation(available_runtimes()[0], busybox=False) as installation:
        installation.install(Installation.HANGING_PROGRAM)
        with pytest.raises(AssertionError, match="has not answered for a minute"):
            installation.daemon.reload()
        installation.reset()
        installation.daemon.reload()
