"""Reads all of one project's state, and puts it in a form that two runs can share."""

import contextlib
import itertools
import re
import sqlite3
import time
from collections import defaultdict
from dataclasses import dataclass, field

from cryptography.exceptions import InvalidTag

from .columns import OTHER_TABLES, PROJECT_TABLES, TAGS
from .comparison import Difference
from .cpu_meter import CpuMeter, now_ms
from .measurements import Measurements, statuses_in
from .store_reader import StoreReader, Unreadable

# What the liars offer wherever there is room for it: see tests/agents/seed.h.
OFFERED = ["snap_" + "feed" * 8, "7654321987"]
MINTED = re.compile(r"\b(?:([a-z]+)[_-])?[0-9a-f]{12,}\b")
KEYS = {"tags": ("sandbox_id", "name"), "routes": ("subdomain",), "records": ("key",),
        "objects": ("key",), "usage": (), "metering": (), "metered_tags": (),
        "activity": ("created_at", "actor", "verb"),
        "events": ("created_at", "type", "sandbox_name", "session_id", "snapshot_id", "reason")}


@contextlib.contextmanager
def database(daemon):
    """One consistent view of a running daemon's records."""
    with contextlib.closing(sqlite3.connect(daemon.data_dir / "records.db", timeout=60)) as db:
        db.row_factory = sqlite3.Row
        db.execute("BEGIN")
        yield lambda query, *values: [dict(row) for row in db.execute(query, values)]


class Clock:
    """When each step began. A step lasts until the next one."""

    ROUNDING_MS = 2  # The daemon works some times out from two clocks.

    def __init__(self):
        self.starts = []

    def begin_step(self):
        time.sleep(2 * self.ROUNDING_MS / 1000)
        self.starts.append(now_ms() - self.ROUNDING_MS)

    def latest(self):
        return now_ms() + self.ROUNDING_MS

    def step_at(self, at):
        if self.starts[0] <= at <= self.latest():
            return sum(start <= at for start in self.starts) - 1
        return None

    def describe(self, at):
        step = self.step_at(at)
        return 0 if at == 0 else f"{at}, outside the run" if step is None else f"in step {step}"


@dataclass
class State:
    rows: dict = field(default_factory=dict)  # by table and key; without the measured columns
    faults: list = field(default_factory=list)  # what is wrong whatever the honest run holds
    labels: dict = field(default_factory=dict)


class Observer:
    def __init__(self, search, tenant, clock):
        self.search, self.daemon, self.tenant, self.clock = search, search.daemon, tenant, clock
        self.folder = self.daemon.data_dir / "store" / "projects" / tenant.project_id
        self.meter = CpuMeter(self.daemon)
        self.labels, self.ends_seen = {}, {}
        self.tag_sets = set()
        with database(self.daemon) as select:
            owners = select("SELECT id, wrapped_keys FROM images UNION "
                            "SELECT id, wrapped_keys FROM projects WHERE id = ?", tenant.project_id)
        self.store = StoreReader(self.daemon.data_dir, dict(row.values() for row in owners),
                                 search.checked_images)

    def sample_cpu(self):
        with database(self.daemon) as select:
            live = select("SELECT sessions.*, GROUP_CONCAT(disks.id) AS disk_ids FROM sessions"
                          " JOIN disks ON session_id = sessions.id"
                          " WHERE sessions.project_id = ? AND ended_at = 0 GROUP BY sessions.id",
                          self.tenant.project_id)
        self.meter.sample(live)

    def cpu_bounds(self, session):
        seen_at = now_ms()
        if session["ended_at"]:
            seen_at = self.ends_seen.setdefault(session["id"], seen_at)
        requested_at = self.clock.starts[self.clock.step_at(session["created_at"]) or 0]
        return self.meter.bounds(session, requested_at, seen_at)

    def read_database(self):
        self.tenant.get("/v1/activity", limit=1)  # The daemon writes out what it has queued.
        of_sandbox = "sandbox_id IN (SELECT sandbox_id FROM sessions WHERE project_id = ?)"
        filters = {"projects": "id = ?", "tags": of_sandbox, "routes": of_sandbox}
        with database(self.daemon) as select:
            tables = {table: select(f"SELECT * FROM {table} WHERE "
                                    f"{filters.get(table, 'project_id = ?')} ORDER BY rowid",
                                    self.tenant.project_id) for table in PROJECT_TABLES}
        return {**tables, **self.sum_up_metering(tables)}

    def sum_up_metering(self, tables):
        self.tag_sets = {tag["tag_set"] for tag in tables["metered_tags"]}
        metered = {(tag["name"], tag["value"]) for tag in tables["metered_tags"]}
        sums = {column: sum(row[column] for row in tables["metering"])
                for column in PROJECT_TABLES["metering"] if column != "project_id"}
        return {"metering": [sums], "metered_tags": [{"strangers": metered - TAGS.items()}]}

    def read_record(self, path):
        statement = self.store.statement(path.read_text())
        record, (subject,) = statement.pop("predicate"), statement.pop("subject")
        parts = {"subject": subject, "source": record.pop("source"), "image": record.pop("image")}
        return {**statement, **record, **{
            f"{part}.{name}": value for part in parts for name, value in parts[part].items()}}

    def read_store(self, faults):
        tables = {"records": [], "objects": []}
        for path in sorted(statuses_in(self.folder)):
            key = str(path.relative_to(self.folder))
            try:
                if path.parent == self.folder / "snapshots":
                    tables["records"].append({"key": key, **self.read_record(path)})
                elif path.parent != self.folder / "packs":  # Packs are judged by what they hold.
                    tables["objects"].append({"key": key})
            except (Unreadable, OSError, ValueError) as error:
                faults.append(Difference("unreadable records", f"{key}: {error}"))
        return tables

    def number(self, state, text, kind):
        if text not in state.labels:
            names = (f"<{kind} {len(self.clock.starts) - 1}.{n}>" for n in itertools.count())
            state.labels[text] = next(name for name in names if name not in state.labels.values())
        return state.labels[text]

    def number_snapshots(self, state, snapshots):
        """By sandbox and age, so that one which the host adds does not take another's number."""
        for row in snapshots:
            self.number(state, row["id"], f"snap of {self.normalise(state, row['sandbox_name'])}")

    def label(self, state, found):
        """Numbers a minted id, so that who refers to whom still counts."""
        text, kind = found[0], found[1] or "hex"
        if text in OFFERED or text in self.search.shared_text or text == self.store.key_id:
            return text
        if self.search.owners.setdefault(text, self.tenant.project_id) != self.tenant.project_id:
            state.faults.append(Difference("another project's id", text))
        return self.number(state, text, kind)

    def normalise(self, state, value):
        if not isinstance(value, str):
            return value
        for name in (self.tenant.project_name, self.tenant.seed_text):
            value = value.replace(name, "<name>")
        return MINTED.sub(lambda found: self.label(state, found), value)

    def check_measured(self, state, measurements, table, row, column):
        name = f"{table}.{column}"
        try:
            wanted = getattr(measurements, name.replace(".", "_"))(row)
        except (Unreadable, InvalidTag) as error:
            state.faults.append(Difference(f"measured {name}", f"it cannot be read: {error}"))
            return
        if not (row[column] in wanted if isinstance(wanted, range) else row[column] == wanted):
            detail = f"{row.get('id', table)} has {row[column]!r}, and the test finds {wanted!r}"
            state.faults.append(Difference(f"measured {name}", detail))

    def judge_row(self, state, measurements, table, row):
        kinds, judged = {**PROJECT_TABLES, **OTHER_TABLES}[table], {}
        for column, value in row.items():
            if column not in kinds:
                state.faults.append(Difference(f"unclassified {table}.{column}", "see columns.py"))
            elif kinds[column] == "measured":
                self.check_measured(state, measurements, table, row, column)
            elif kinds[column] == "time":
                judged[column] = self.clock.describe(value)
                if value and self.clock.step_at(value) is None:
                    state.faults.append(Difference(f"measured {table}.{column}", judged[column]))
            else:
                judged[column] = self.normalise(state, value)
        return judged

    def look(self):
        """The labels that it hands out hold for later looks only after keep()."""
        state = State(labels=dict(self.labels))
        tables = {**self.read_database(), **self.read_store(state.faults),
                  "usage": [self.tenant.get("/v1/project")["usage"]]}
        self.sample_cpu()
        self.number_snapshots(state, tables["snapshots"])
        measurements, repeats = Measurements(self, tables), defaultdict(list)
        for table, rows in tables.items():
            for row in rows:
                judged = self.judge_row(state, measurements, table, row)
                key = table, *(judged[column] for column in KEYS.get(table, ("id",)))
                if table == "activity":  # Repeats share an entry if they come close together.
                    repeats[key] += [judged["object"]] * judged["times"]
                    judged.update(times=len(repeats[key]), object=" ".join(repeats[key]),
                                  id=judged["id"].split()[0])
                state.rows[key] = judged
        return state

    def keep(self, state):
        self.labels = state.labels
