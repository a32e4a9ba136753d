"""A stopped daemon's records and store, with whatever may differ between two runs taken out."""

import base64
import contextlib
import json
import re
import sqlite3
from collections import Counter

MINTED = re.compile(r"[0-9a-f]{24,}")
TIMES = re.compile(r".*(_at|At)$|heartbeat|cpu|total_cpu|total_duration")
# The tenant's own bytes, as the host counted and hashed them (`snapshot verify` checks the disk's),
# and whether its logs grew enough to be cleared away.
MEASURED = {"checksum", "size_bytes", "sizeBytes", "digest", "root", "stored_bytes",
            "overlay_bytes", "log_bytes", "has_logs"}
KEYS = {"wrapped_keys", "key_identity", "signatures"}


class Normaliser:
    """Numbers the minted ids as they appear, so that who refers to whom still counts."""

    def __init__(self):
        self.numbers = {}

    def __call__(self, value, key=""):
        if TIMES.fullmatch(key):
            return "a time"
        if key in MEASURED | KEYS:
            return type(value).__name__
        if key == "envelope" and value:
            value = json.loads(value)
        elif key == "payload":
            value = json.loads(base64.b64decode(value))
        if isinstance(value, dict):
            return {name: self(item, name) for name, item in value.items()}
        if isinstance(value, list):
            return [self(item) for item in value]
        if isinstance(value, str):
            return MINTED.sub(
                lambda found: f"#{self.numbers.setdefault(found[0], len(self.numbers))}", value)
        return value


def read_tables(data_dir):
    with contextlib.closing(sqlite3.connect(data_dir / "records.db")) as db:
        db.row_factory = sqlite3.Row
        names = [row[0] for row in db.execute("SELECT name FROM sqlite_master WHERE type='table'")]
        return {name: [dict(row) for row in db.execute(f"SELECT * FROM {name} ORDER BY rowid")]
                for name in names}


def platform_state(data_dir):
    normalise = Normaliser()
    tables = read_tables(data_dir)
    entries = tables.pop("activity")
    for node in tables["nodes"]:
        node["address"] = node["address"].rpartition(":")[0]  # the kernel picked the port
    state = normalise(tables)
    state["activity"] = Counter()  # repeats share an entry if they come close enough together
    for entry in entries:
        state["activity"][normalise("{actor} {verb} {object}".format(**entry))] += entry["times"]
    store = data_dir / "store"
    objects = {path.relative_to(store): path for path in store.rglob("*") if path.is_file()}
    # How many packs a disk's bytes fill is the disk's own affair; where they lie is not.
    state["pack folders"] = sorted(
        {normalise(str(name.parent)) for name in objects if "packs" in name.parts})
    state["other objects"] = {
        normalise(str(name)): normalise(path.read_text(), "envelope")
        for name, path in objects.items() if "packs" not in name.parts}
    return state


def files_holding(data_dir, marks):
    """Outside the tenant's claims logs and disks."""
    places = [path for path in data_dir.rglob("*")
              if path.relative_to(data_dir).parts[0] not in ("claims", "disks", "runtime")]
    return sorted({
        str(path.relative_to(data_dir)) for path in places for mark in marks
        if mark in path.name or (path.is_file() and mark.encode() in path.read_bytes())})
