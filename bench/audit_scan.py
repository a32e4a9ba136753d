#!/usr/bin/env python3
"""Times `firsthand audit scan` over an SQLite database, against `grep -F -f` over a dump of it."""

import argparse
import base64
import json
import os
import random
import sqlite3
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path
from typing import Iterator, NamedTuple, Union

BUILD = Path(os.environ.get("FIRSTHAND_BUILD", Path(__file__).resolve().parent.parent / "build"))
FIRSTHAND = str(BUILD.resolve() / "firsthand")
MARKS = 1000
ROW_BYTES = 500
ALLOWED_RATIO = 3

Value = Union[str, int]


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mib: float


def make_marks(directory: Path) -> list[Value]:
    """URLs, sizes and digests, as in the table's first three columns."""
    kinds = ["s3://snapshots/tenant/disk.img", 5_000_000_000, "sha256:" + "ab" * 32]
    report = json.dumps({f"field{i}": kinds[i % 3] for i in range(MARKS)})
    marked = subprocess.check_output([FIRSTHAND, "audit", "mark", "--marks", directory / "marks"],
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


def measure(command: list[str], directory: Path, rounds: int) -> tuple[Cost, str]:
    """The cheapest round, and the output."""
    costs = []
    for _ in range(rounds):
        start = time.monotonic()
        # Through time(1), since a direct child's peak memory starts at this process's.
        done = subprocess.run(["time", "-f", "%U %S %M", *command], cwd=directory, check=True,
                              env={**os.environ, "LC_ALL": "C"}, capture_output=True, text=True)
        user, system, peak_kib = map(float, done.stderr.split())
        costs.append(Cost(time.monotonic() - start, user + system, peak_kib / 1024))
    return min(costs), done.stdout


def scan(directory: Path, database: str, rounds: int) -> Cost:
    cost, output = measure([FIRSTHAND, "audit", "scan", "--marks", "marks", "--state", database,
                            "--json"], directory, rounds)
    if (found := len(json.loads(output)["fields"])) != MARKS:
        raise SystemExit(f"the scan found {found} of {MARKS} marks")
    return cost


def grep(directory: Path, marks: list[Value], rounds: int) -> Cost:
    (directory / "patterns").write_text("".join(f"{mark}\n" for mark in marks))
    with open(directory / "dump.sql", "wb") as dump:
        subprocess.run(["sqlite3", directory / "large.db", ".dump"], stdout=dump, check=True)
    cost, output = measure(["grep", "-F", "-f", "patterns", "dump.sql"], directory, rounds)
    if (found := output.count("\n")) != MARKS:
        raise SystemExit(f"grep found {found} of {MARKS} marks")
    return cost


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000, help="the database's size")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        directory = Path(name)
        marks = make_marks(directory)
        costs = {}
        for database, size in [("small.db", 10**5), ("large.db", 10**6)]:
            make_database(directory / database, size * args.megabytes, marks)
            megabytes = (directory / database).stat().st_size / 1e6
            costs[f"scan, {megabytes:,.0f} MB"] = ours = scan(directory, database, args.rounds)
        theirs = grep(directory, marks, args.rounds)
        costs[f"grep, {(directory / 'dump.sql').stat().st_size / 1e6:,.0f} MB"] = theirs

    print(f"{f'{MARKS} marks':20}{'wall s':>9}{'CPU s':>9}{'peak MiB':>10}")
    for label, cost in costs.items():
        print(f"{label:20}{cost.wall_s:9.2f}{cost.cpu_s:9.2f}{cost.peak_mib:10.1f}")
    wall, cpu = ours.wall_s / theirs.wall_s, ours.cpu_s / theirs.cpu_s
    print(f"{'scan / grep':20}{wall:9.2f}{cpu:9.2f}   (at most {ALLOWED_RATIO})")
    return int(max(wall, cpu) > ALLOWED_RATIO)


if __name__ == "__main__":
    raise SystemExit(main())
