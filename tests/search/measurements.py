"""The test's own figure for each column that the host measures.

A method is named TABLE_COLUMN. It returns the value that the column must have, or a `range`.
"""

import contextlib
import functools

from .store_reader import Unreadable

PAGE = 4096
# What docs/guest.md says that a command's log, and a session's folder of logs, count beyond that.
LOG_ENTRY_BYTES, LOG_FOLDER_BYTES = 1024, 10240
# Passing figures, which the test cannot measure at the same instant, are only bounded.
VMM_MEMORY_MB, MOST_WRITTEN_BYTES, MOST_PORT_BYTES = 512, 256 << 20, 4 << 20


def between(least, most):
    return range(least, most + 1)


def whole_pages(size):
    return -(-size // PAGE) * PAGE


def statuses_in(folder):
    found = {}
    for path in folder.rglob("*"):
        with contextlib.suppress(FileNotFoundError):
            if path.is_file():
                found[path] = path.stat()
    return found


class Measurements:
    """One look at one project, taken just after its rows were read."""

    def __init__(self, observer, tables):
        self.observer, self.tables = observer, tables
        self.data_dir, self.project_id = observer.daemon.data_dir, observer.tenant.project_id

    def rows(self, table, **wanted):
        return [row for row in self.tables[table] if wanted.items() <= row.items()]

    # The store

    def projects_wrapped_keys(self, project):
        self.observer.store.data_keys(project["id"])  # Raises unless they are this project's.
        return self.observer.store.wrapped_keys[project["id"]]

    @functools.cached_property
    def object_sizes(self):
        """Of all objects, and of those that are not under a running disk's open tag."""
        sizes = {path: status.st_size for path, status in statuses_in(self.observer.folder).items()}
        open_tags = tuple(row["open_tag"] for row in self.tables["disks"])
        return sizes, {path: size for path, size in sizes.items() if path.parent.name != "packs"
                       or not path.name.startswith((*open_tags, "."))}

    def projects_stored_bytes(self, project):
        _, committed = self.object_sizes
        return sum(map(whole_pages, committed.values()))

    def usage_storedBytes(self, usage):
        every_object, _ = self.object_sizes
        return between(self.projects_stored_bytes(None),
                       sum(map(whole_pages, every_object.values())))

    def content(self, record):
        return self.observer.store.measure(
            self.project_id, record["image.id"], record["diskBytes"], record["root"])

    def records_root(self, record):
        self.content(record)
        return record["root"]

    def records_checksum(self, record):
        return f"fsverity-sha256:{self.content(record).checksum}"

    def records_subject_digest(self, record):
        return {"fsverity-sha256": self.content(record).checksum}

    def records_sizeBytes(self, record):
        return self.content(record).own_bytes

    def record_of(self, snapshot):
        """A failed snapshot has none."""
        found = self.rows("records", key=f"snapshots/{snapshot['id']}")
        if not found and snapshot["status"] == "created":
            raise Unreadable("the store has no record of it")
        return found[0] if found else None

    def snapshots_envelope(self, snapshot):
        record = self.record_of(snapshot)
        return (self.observer.folder / record["key"]).read_text() if record else ""

    def snapshots_checksum(self, snapshot):
        record = self.record_of(snapshot)
        return self.records_checksum(record) if record else ""

    def snapshots_size_bytes(self, snapshot):
        record = self.record_of(snapshot)
        return self.records_sizeBytes(record) if record else 0

    # The data directory

    def overlay_bytes(self, disk):
        overlays = statuses_in(self.data_dir / "disks" / disk["id"])
        return sum(status.st_blocks * 512 for status in overlays.values())

    def disks_overlay_bytes(self, disk):
        return self.overlay_bytes(disk) if disk["unsaved"] else 0

    def usage_overlayBytes(self, usage):
        """A running disk's figure is renewed each second."""
        return between(sum(map(self.disks_overlay_bytes, self.tables["disks"])),
                       sum(map(self.overlay_bytes, self.tables["disks"])))

    def log_bytes(self, session):
        files = statuses_in(self.data_dir / "claims" / self.project_id / session["id"])
        logs = [whole_pages(status.st_size) + LOG_ENTRY_BYTES
                for path, status in files.items() if path.name.startswith("cmd_")]
        return sum(logs) + (LOG_FOLDER_BYTES if files else 0)

    def sessions_log_bytes(self, session):
        return self.log_bytes(session) if session["ended_at"] else 0

    def usage_logBytes(self, usage):
        return sum(map(self.log_bytes, self.tables["sessions"]))

    # The kernel and the clock

    def sessions_cpu(self, session):
        return between(*self.observer.cpu_bounds(session))

    def sessions_seen_at(self, session):
        """Usage is noted in a running session's row at times of the host's choosing."""
        return session["seen_at"] and between(session["created_at"], self.observer.clock.latest())

    def sessions_updated_at(self, session):
        latest_change = max(session[name] for name in (
            "created_at", "started_at", "requested_stop_at", "ended_at", "snapshotted_at"))
        clock = self.observer.clock
        return between(latest_change - clock.ROUNDING_MS, clock.latest())

    def sessions_cpu_percent(self, session):
        return between(0, session["cpu"] // 10 + 1)  # A rate is over a second at least.

    def sessions_memory_bytes(self, session):
        return between(0, (session["memory_mb"] + VMM_MEMORY_MB) << 20)

    sessions_cache_bytes = sessions_memory_bytes

    def sessions_written_bytes(self, session):
        return between(0, MOST_WRITTEN_BYTES)

    def sessions_port_ingress(self, session):
        return between(0, MOST_PORT_BYTES)

    sessions_port_egress = sessions_port_ingress

    # The metering

    def sessions_metered_ingress(self, session):
        total = session["ingress"] + session["port_ingress"]
        return total if session["ended_at"] else between(0, total)

    def sessions_metered_egress(self, session):
        total = session["egress"] + session["port_egress"]
        return total if session["ended_at"] else between(0, total)

    def sessions_metered_at(self, session):
        if session["ended_at"]:
            return between(session["ended_at"], max(session["ended_at"], session["seen_at"]))
        return session["metered_at"] and between(session["started_at"], session["seen_at"])

    def sessions_metered_cpu(self, session):
        return session["cpu"] if session["ended_at"] else between(0, session["cpu"])

    def sessions_metered_duration(self, session):
        if not session["started_at"] or not session["metered_at"]:
            return 0
        return session["metered_at"] - session["started_at"]

    def metered(self, column, times=None):
        return sum(session[column] * session.get(times, 1) for session in self.tables["sessions"])

    def metering_cpu_ms(self, _):
        return self.metered("metered_cpu")

    def metering_vcpu_ms(self, _):
        return self.metered("metered_duration", "vcpus")

    def metering_memory_mib_ms(self, _):
        return self.metered("metered_duration", "memory_mb")

    def metering_ingress(self, _):
        return self.metered("metered_ingress")

    def metering_egress(self, _):
        return self.metered("metered_egress")

    projects_total_cpu, projects_total_vcpu = metering_cpu_ms, metering_vcpu_ms
    projects_total_memory = metering_memory_mib_ms
    projects_total_ingress, projects_total_egress = metering_ingress, metering_egress

    def metering_sessions(self, _):
        return sum(bool(session["metered_at"]) for session in self.tables["sessions"])

    metering_stored_change = projects_stored_bytes

    def metered_tags_strangers(self, _):
        return set()

    def snapshots_cost(self, snapshot):
        if snapshot["status"] == "failed":
            return 0
        deleted_records = PAGE * len(self.tables["snapshots"])
        return between(PAGE, self.projects_stored_bytes(None) + deleted_records)

    def snapshots_tag_set(self, snapshot):
        return snapshot["tag_set"] if snapshot["tag_set"] in self.observer.tag_sets else ""

    # Sums of columns that are themselves judged

    def events_id(self, event):
        return self.tables["events"].index(event) + 1

    def projects_last_event(self, project):
        return len(self.tables["events"])

    def ended_sessions(self, sandbox):
        return [row for row in self.rows("sessions", sandbox_id=sandbox["id"]) if row["ended_at"]]

    def sandboxes_total_cpu(self, sandbox):
        return sum(session["cpu"] for session in self.ended_sessions(sandbox))

    def sandboxes_total_duration(self, sandbox):
        return sum(session["ended_at"] - session["started_at"]
                   for session in self.ended_sessions(sandbox) if session["started_at"])

    def sandboxes_expires_at(self, sandbox):
        running = self.rows("sessions", sandbox_id=sandbox["id"], status="running")
        return running[0]["started_at"] + running[0]["timeout"] if running else 0

    def snapshots_expires_at(self, snapshot):
        return snapshot["lifetime"] and snapshot["last_used_at"] + snapshot["lifetime"]
