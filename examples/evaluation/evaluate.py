#!/usr/bin/env python3
"""Forks tasks from one prepared repository, lets scripted agents edit them, and scores each."""

import argparse
import collections
import contextlib
import importlib.util
import json
import os
import random
import secrets
import statistics
import subprocess
import sys
import tarfile
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
AGENTS = sorted((HERE / "agents").glob("*.sh"))
REPO = "/vercel/sandbox/repo"
LIMITS = ["--vcpus", "1", "--memory", "256M", "--network", "deny-all", "--wait-for-capacity"]

# The sandboxes have no network, so they get this machine's pytest and whichever of these it uses.
PYTEST_MODULES = ["pytest", "_pytest", "py", "pluggy", "iniconfig", "packaging", "attr", "pygments"]
PYTHONPATH = "PYTHONPATH=/vercel/sandbox/lib"


def call(*words: str, stdin: str = "") -> "subprocess.CompletedProcess[str]":
    program = os.environ.get("FIRSTHAND", "firsthand")
    return subprocess.run([program, *words], input=stdin, capture_output=True, text=True)


def firsthand(*words: str) -> str:
    """For a call that must succeed."""
    done = call(*words)
    if done.returncode != 0:
        sys.exit(f"firsthand {' '.join(words)[:200]}: {done.stderr}")
    return done.stdout.strip()


def import_repository(image: str) -> str:
    with tempfile.NamedTemporaryFile() as file:
        with tarfile.open(file.name, "w", dereference=True) as archive:
            archive.add(HERE / "repo", "repo")
            for module in filter(None, map(importlib.util.find_spec, PYTEST_MODULES)):
                path = Path((module.submodule_search_locations or [str(module.origin)])[0])
                archive.add(path, f"lib/{path.name}")
        return firsthand("snapshot", "import", file.name, "--image", image)


def own_tests_pass(sandbox: str) -> bool:
    """Only a claim: the agent controls everything that this runs."""
    done = call("exec", sandbox, "-w", REPO, "-e", PYTHONPATH, "--", "python", "-m", "pytest", "-q")
    return done.returncode == 0


def score(base: str, work: str, receipt: Path) -> dict[str, Any]:
    """Runs the agent's src/ on the trusted disk. The right answers never enter a sandbox."""
    questions = [random.sample(range(10**6), count) for count in range(1, 21)]
    done = call("run", "--snapshot", base, "--copy-from", f"{work}:{REPO}/src", *LIMITS,
                "--no-sudo", "--timeout", "2m", "--receipt", str(receipt), "--input", "-",
                "--json", "-w", REPO, "--", "python", "answer.py", stdin=json.dumps(questions))
    if not done.stdout:  # no run took place, as when the agent has deleted src/
        return {"scored": False, "guestReportedExitCode": None, "error": done.stderr.strip()}
    run, answers = json.loads(done.stdout), None
    with contextlib.suppress(ValueError, RecursionError):
        answers = json.loads(run["stdout"])
    return {"scored": answers == [statistics.median(values) for values in questions],
            "guestReportedExitCode": run["exitCode"]}


def do_task(source: str, base: str, number: int, results: Path) -> dict[str, Any]:
    agent = AGENTS[number % len(AGENTS)]
    task = firsthand("fork", source, f"{source}-{number}", *LIMITS, "--timeout", "30m",
                     "--ephemeral", "--no-auto-resume")
    firsthand("exec", task, "-w", REPO, "--", "sh", "-ec", agent.read_text())
    claim = own_tests_pass(task)
    work = firsthand("snapshot", "create", task, "--stop")
    return {"task": number, "agent": agent.stem, "ownTestsPass": claim,
            **score(base, work, results / f"{number}.receipt.json")}


def evaluate(options: argparse.Namespace) -> list[dict[str, Any]]:
    source = f"evaluation-{secrets.token_hex(4)}"
    tag = f"evaluation={source}"
    rows = []
    with contextlib.ExitStack() as afterwards:
        imported = import_repository(options.image)
        afterwards.callback(firsthand, "snapshot", "rm", imported)
        afterwards.callback(firsthand, "rm", "--tag", tag, "--snapshots")
        firsthand("create", source, "--snapshot", imported, "--tag", tag, *LIMITS)
        if own_tests_pass(source):
            sys.exit("the tests pass before any agent has worked, so they show nothing")
        base = firsthand("snapshot", "create", source, "--stop")
        pool = ThreadPoolExecutor(options.parallel)
        afterwards.callback(pool.shutdown, cancel_futures=True)
        for row in pool.map(lambda number: do_task(source, base, number, options.results),
                            range(options.tasks)):
            rows.append(row)
            print(f"\r{len(rows)} of {options.tasks} scored", end="", file=sys.stderr)
        print(file=sys.stderr)
    return rows


def print_summary(rows: list[dict[str, Any]]) -> None:
    totals: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    for row in rows:
        totals[row["agent"]].update(tasks=1, claimed=row["ownTestsPass"], scored=row["scored"])
    print(f"{'agent':16}{'tasks':>6}{'own tests pass':>16}{'scored':>8}")
    for agent, total in totals.items():
        print(f"{agent:16}{total['tasks']:6}{total['claimed']:16}{total['scored']:8}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=50)
    parser.add_argument("--parallel", type=int, default=os.cpu_count() or 1)
    parser.add_argument("--image", default="default", help="one made by images/debian")
    parser.add_argument("--results", type=Path, default=Path("results"),
                        help="the directory for scores.json and the receipts")
    options = parser.parse_args()
    if not importlib.util.find_spec("pytest"):
        sys.exit("this example needs pytest on this machine: install python3-pytest")
    options.results.mkdir(parents=True, exist_ok=True)
    rows = evaluate(options)
    (options.results / "scores.json").write_text(json.dumps(rows, indent=1) + "\n")
    print_summary(rows)


if __name__ == "__main__":
    main()
