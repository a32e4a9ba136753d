"""Runs seeds on one daemon, each in a project of its own, and judges every step."""

import base64
import concurrent.futures
import contextlib
import itertools
import json
import re
import threading
import time
from collections import Counter
from dataclasses import dataclass, field

from harness import Daemon, in_background
from harness.fetching import fetching_archive
from harness.stand_ins import build_with
from harness.waiting import TIMEOUT_S

from .columns import HOST_TABLES, PROJECT_TABLES
from .comparison import Difference, differences
from .observer import OFFERED, Clock, Observer, database
from .workloads import NEW_DRIVE, Tenant, delete

# After this long without an answer, a run lets another have its turn at the CPU.
SILENCE_S = 5
SAMPLE_EVERY_S = 0.05
# The daemon renews these figures in the background, so they may lag behind the test's.
LAGGING = {"measured usage.overlayBytes", "measured usage.logBytes", "measured usage.storedBytes",
           "measured projects.stored_bytes"}


@dataclass
class Outcome:
    seed: int
    workload: str
    step: str = ""
    faults: list = field(default_factory=list)
    named: set = field(default_factory=set)  # the differences that the table allowed
    states: list = field(default_factory=list)

    def __str__(self):
        heading = f"seed {self.seed}, workload {self.workload!r}, after {self.step}:"
        return "\n  ".join([heading, *map(str, self.faults)])


class Run:
    """One workload in one project. Without `honest` to compare with, it is the honest run."""

    def __init__(self, search, seed, workload, honest=None, project_prefix="searched"):
        self.search, self.honest, self.outcome = search, honest, Outcome(seed, workload)
        self.clock, self.unanswered = Clock(), []
        self.log_start = search.daemon.log_path.stat().st_size
        self.clock.begin_step()
        name = f"{project_prefix}-{next(search.project_numbers)}"
        project = search.daemon.operator.post("/operator/projects", {"name": name})
        seed_text = f"seed-{seed}-{search.silence_s}" if honest else "honest"
        self.tenant = Tenant(search.daemon.anonymous.locate, project, seed_text)
        self.observer = Observer(search, self.tenant, self.clock)

    def wait_sampling(self, answer, seconds, every):
        deadline = time.monotonic() + seconds
        while concurrent.futures.wait([answer], every).not_done and time.monotonic() < deadline:
            self.observer.sample_cpu()
        return answer.done()

    def request(self, step):
        """Returns whether it succeeded."""
        answer = in_background(step.request, self.tenant)
        if not self.wait_sampling(answer, SILENCE_S, SAMPLE_EVERY_S):
            if step.may_be_left and self.honest and not self.search.silence_s:
                self.unanswered.append(answer)
                return False
            with self.search.out_of_turn():
                self.wait_sampling(answer, float("inf"), 1)
        return answer.result()

    def disk_server_has_failed(self):
        """By its own account. Its other lies must make no difference at all."""
        confession = f"disk server of {self.tenant.project_id} fails"
        return self.search.disk_lies and confession in self.search.daemon.log(since=self.log_start)

    def allowed_changes(self, rows):
        if self.search.disk_lies:
            has_failed = self.disk_server_has_failed()
            rows = (*rows, "disk_server.snapshot", "disk_server.exit") if has_failed else ()
        return {change for row in rows for change in self.search.may_change[row]}

    def judge(self, honest, rows):
        """Looks again while a request is still on its way, or a figure may be lagging."""
        began = time.monotonic()
        while True:
            state = self.observer.look()
            found = list(differences(honest, state)) if honest else []
            changes = self.allowed_changes(rows)
            named = [difference for difference in found if difference.is_named_in(changes)]
            faults = state.faults + [difference for difference in found if difference not in named]
            in_motion = self.disk_server_has_failed() or not all(
                answer.done() for answer in self.unanswered)
            timeout = self.search.lag_s if in_motion or {f.name for f in faults} <= LAGGING else 0
            if not faults or time.monotonic() - began >= timeout:
                break
            time.sleep(0.2)
        self.observer.keep(state)
        self.outcome.faults += faults
        self.outcome.named |= {change for change in changes
                               if any(difference.is_named_in({change}) for difference in named)}
        self.outcome.states.append(state)
        return not faults and not named

    def take_steps(self):
        """Ends where the run parts from the honest one, since later requests would differ."""
        for index, step in enumerate(self.search.workloads[self.outcome.workload]):
            self.outcome.step = f"step {index + 1} ({step.name})"
            self.clock.begin_step()
            if self.search.disk_lies and self.honest:
                (self.search.disk_seeds / self.tenant.project_id).write_text(
                    f"{self.tenant.seed_text} {index}")
            succeeded = self.request(step)
            assert succeeded or self.honest, (
                f"the honest run failed at {self.outcome.step}: {self.tenant.last_answer.body}")
            if self.disk_server_has_failed() and self.tenant.found_session_stopped():
                break  # The host stopped it after the last look, so this request was never taken.
            self.outcome.step += "" if succeeded else f", answered {self.tenant.last_status()}"
            rows = () if succeeded else step.on_failure
            is_same = self.judge(self.honest and self.honest.states[index], rows)
            if not is_same or (not succeeded and (step.is_needed or self.search.disk_lies)):
                break

    def finish(self):
        """Whichever way the run went, the final figures must be right."""
        self.clock.begin_step()
        for sandbox in self.tenant.sandboxes():
            assert self.request(delete(sandbox["name"])), self.tenant.last_status()
        for answer in self.unanswered:
            answer.result(TIMEOUT_S)
        if not self.outcome.faults:
            self.outcome.step += " and the deletion of its sandboxes"
            self.judge(None, [])

    def run(self):
        with contextlib.closing(self.tenant):
            self.take_steps()
            self.finish()
        return self.outcome


class Search:
    def __init__(self, daemon, workloads, silence_s, disk_lies):
        self.daemon, self.workloads, self.silence_s = daemon, workloads, silence_s
        self.disk_lies, self.disk_seeds = disk_lies, daemon.scratch / "seeds"
        self.disk_seeds.mkdir()
        self.project_numbers, self.turns = itertools.count(), threading.Semaphore(3)
        self.checked_images, self.owners, self.honest_runs = {}, {}, {}
        self.named, self.lag_s = Counter(), 60
        self.may_change = {row["name"]: row["mayChange"]
                           for row in daemon.api.get("/v1/boundary")["fields"]}
        self.host_state = self.read_host_state()
        with database(daemon) as select:
            self.shared_text = {row["id"] for row in select(
                "SELECT id FROM images UNION SELECT id FROM nodes")}
            self.shared_text |= {checksum_in(row["envelope"])
                                 for row in select("SELECT envelope FROM images")}

    def workload_of(self, seed):
        return list(self.workloads)[seed % len(self.workloads)]

    @contextlib.contextmanager
    def out_of_turn(self):
        self.turns.release()
        try:
            yield
        finally:
            self.turns.acquire()

    def learn_honest_run(self, workload):
        if workload not in self.honest_runs:
            with self.turns:
                outcome = Run(self, None, workload).run()
            assert not outcome.faults, f"in the honest run: {outcome}"
            self.honest_runs[workload] = outcome

    def try_seed(self, seed, project_prefix):
        workload = self.workload_of(seed)
        with self.turns:
            try:
                outcome = Run(self, seed, workload, self.honest_runs[workload],
                              project_prefix).run()
            except Exception as error:
                outcome = Outcome(seed, workload, "an error", [Difference("error", repr(error))])
        outcome.states.clear()
        return outcome

    def run(self, seeds, at_once=2, project_prefix="searched"):
        """Returns the outcomes that have faults."""
        with concurrent.futures.ThreadPoolExecutor(at_once) as pool:
            list(pool.map(self.learn_honest_run, set(map(self.workload_of, seeds))))
            outcomes = list(pool.map(self.try_seed, seeds, itertools.repeat(project_prefix)))
        self.named.update(change for outcome in outcomes for change in outcome.named)
        return [outcome for outcome in outcomes if outcome.faults]

    def assert_no_leak(self, seeds, at_once=2):
        failed = self.run(seeds, at_once)
        liar = "disk_server" if self.disk_lies else "agent"
        assert not failed, "\n".join([
            f"{len(failed)} of {len(seeds)} seeds failed: {[outcome.seed for outcome in failed]}",
            *map(str, failed[:10]), "To replay the first:",
            f"  FIRSTHAND_TEST_RUNTIMES={self.daemon.runtime} FIRSTHAND_TEST_SEED={failed[0].seed} "
            f"tests/soak/run -k 'search and {liar}'"])
        assert self.read_host_state() == self.host_state
        assert files_holding(self.daemon.data_dir, OFFERED) == []

    def lies_told(self):
        """How often each lie was told, as (phase, frame, lie)."""
        return Counter(re.findall(r"lie=([\w-]+)/([\w-]+)/([\w-]+) ", self.daemon.log()))

    def read_host_state(self):
        """Everything that belongs to no project. It fails if it meets a table that is unknown."""
        with database(self.daemon) as select:
            tables = {row["name"] for row in select(
                "SELECT name FROM sqlite_master WHERE type = 'table'")}
            assert tables == {*PROJECT_TABLES, *HOST_TABLES}, "classify the table in columns.py"
            state = {table: [{name: row[name] for name in row.keys() - moving}
                             for row in select(f"SELECT * FROM {table}")]
                     for table, moving in HOST_TABLES.items()}
            for table, columns in PROJECT_TABLES.items():
                owner, known = (("project_id", "projects") if "project_id" in columns else
                                ("sandbox_id", "sandboxes") if "sandbox_id" in columns else
                                ("id", table))
                if table == "tags":  # A deleted sandbox's stay with its snapshots.
                    known += " UNION SELECT sandbox_id FROM snapshots"
                state[table] = select(
                    f"SELECT * FROM {table} WHERE {owner} NOT IN (SELECT id FROM {known})")
            folders = {("projects", row["id"]) for row in select("SELECT id FROM projects")}
        store = self.daemon.data_dir / "store"
        state["store"] = {path: path.stat().st_mtime_ns for path in store.rglob("*")
                          if path.is_file() and path.relative_to(store).parts[:2] not in folders}
        return state


def checksum_in(envelope):
    statement = json.loads(base64.b64decode(json.loads(envelope)["payload"]))
    return statement["subject"][0]["digest"]["fsverity-sha256"]


def files_holding(data_dir, marks):
    """Outside the tenant's claims logs and disks."""
    places = [path for path in data_dir.rglob("*")
              if path.relative_to(data_dir).parts[0] not in ("claims", "disks", "runtime")]
    return sorted({
        str(path.relative_to(data_dir)) for path in places for mark in marks
        if mark in path.name or (path.is_file() and mark.encode() in path.read_bytes())})


@contextlib.contextmanager
def searching(runtime, workloads, stand_ins, folder, silence_s=1, env=None):
    """A liar's silence ends in its death after `silence_s`. With 0, the host must end it."""
    with Daemon(runtime, build=build_with(stand_ins, folder), env=env, local=True,
                busybox=False) as daemon:
        # At this size, a disk's tree has two levels of nodes.
        daemon.cli("image", "import", "default", fetching_archive(daemon), "--disk-size", "256M",
                   "--user", "sandbox", "--workdir", "/home/sandbox")
        # The blank disk beneath drives is the host's, so it is made before the search begins.
        daemon.api.post("/v1/drives/first", NEW_DRIVE)
        yield Search(daemon, workloads, silence_s, "firsthand-disk" in stand_ins)
