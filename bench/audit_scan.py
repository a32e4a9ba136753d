"""`firsthand audit scan` over an SQLite database, beside `grep -F -f` over a dump of it."""

import base64
import json
import os
import random
import shutil
import sqlite3
import subprocess
import time
from contextlib import closing
from pathlib import Path
from typing import Iterator, NamedTuple, Union

from .rig import Rig, quiesce, shell

MARKS = 1000
ROW_BYTES = 500
DATABASES = {"small.db": 10**8, "large.db": 10**9}

Value = Union[str, int]


class Cost(NamedTuple):
    seconds: float
    peak_bytes: int


def make_marks(program: str, directory: Path) -> list[Value]:
    """URLs, sizes and digests, as in the table's first three columns."""
    kinds = ["s3://snapshots/tenant/disk.img", 5_000_000_000, "sha256:" + "ab" * 32]
    report = json.dumps({f"field{i}": kinds[i % 3] for i in range(MARKS)})
    marked = subprocess.check_output([program, "audit", "mark", "--marks", directory / "marks"],
                                     input=report, text=True)
    return list(json.loads(marked).values())


def rows(count: int, marks: list[Value]) -> Iterator[list[Value]]:
    rng = random.Random(1)
    planted = {row: i for i, row in enumerate(rng.sample(range(count), len(marks)))}
    for number in range(count):
        noise = rng.randbytes(168)
        row: list[Value] = [
            f"s3://snapshots/tenant-{number % 997}/{noise[:16].hex()}.img",
            rng.randrange(1 << 32),
            f"sha256:{noise[16:48].hex()}",
            json.dumps({"state": "finished", "attempt": number % 3,
                        "started": 1_800_000_000 + number,
                        "log": f"step {number} fetched its dependencies and passed all its tests",
                        "token": base64.b64encode(noise[48:]).decode()}),
        ]
        if number in planted:
            row[planted[number] % 3] = marks[planted[number]]
        yield row


def make_database(path: Path, size: int, marks: list[Value]) -> None:
    with closing(sqlite3.connect(path)) as db, db:
        db.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;"
                         "CREATE TABLE snapshots (url, size, checksum, details)")
        db.executemany("INSERT INTO snapshots VALUES (?, ?, ?, ?)", rows(size // ROW_BYTES, marks))


def run(command: list[str], directory: Path) -> tuple[Cost, str]:
    start = time.perf_counter()
    # Through time(1), since a direct child's peak memory starts at this process's.
    done = subprocess.run(["time", "-f", "%M", *command], cwd=directory, check=True,
                          env={**os.environ, "LC_ALL": "C"}, capture_output=True, text=True)
    return Cost(time.perf_counter() - start, int(done.stderr) * 1024), done.stdout


def scan(program: str, directory: Path, database: str) -> Cost:
    cost, output = run([program, "audit", "scan", "--marks", "marks", "--state", database,
                        "--json"], directory)
    if (found := len(json.loads(output)["fields"])) != MARKS:
        raise RuntimeError(f"the scan found {found} of {MARKS} marks")
    return cost


def grep(directory: Path) -> Cost:
    cost, output = run(["grep", "-F", "-f", "patterns", "dump.sql"], directory)
    if (found := output.count("\n")) != MARKS:
        raise RuntimeError(f"grep found {found} of {MARKS} marks")
    return cost


def measure(rig: Rig) -> None:
    program, directory = str(rig.build / "firsthand"), rig.scratch / "audit"
    directory.mkdir()
    marks = make_marks(program, directory)
    for database, size in DATABASES.items():
        make_database(directory / database, size, marks)
    (directory / "patterns").write_text("".join(f"{mark}\n" for mark in marks))
    shell("sqlite3 large.db .dump > dump.sql", directory)
    quiesce()
    for _ in rig.each_round("audit"):
        large = scan(program, directory, "large.db")
        rig.record("audit-scan", large.seconds)
        rig.record("audit-scan", grep(directory).seconds, "grep -F -f")
        rig.record("audit-memory", large.peak_bytes)
        rig.record("audit-memory", scan(program, directory, "small.db").peak_bytes, "100 MB")
    shutil.rmtree(directory)
