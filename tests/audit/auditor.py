"""Runs `firsthand audit` in a directory of the test's own."""

import contextlib
import json
import subprocess

from harness import Cli


class Auditor:
    def __init__(self, directory):
        self.directory = directory
        self.marks = directory / "marks"
        self.cli = Cli()

    def __call__(self, *words, **options):
        return self.cli("audit", *words, cwd=self.directory, **options)

    def check(self, *fields, flags=(), status=None, **top):
        """Judges a JSON ledger of these fields."""
        ledger = json.dumps({**top, "fields": fields}, indent=1)
        return self("check", "-", *flags, input=ledger, status=status)

    def mark_text(self, text, *flags, **options):
        return self("mark", "--marks", self.marks, *flags, input=text, **options).stdout

    def mark(self, report, *flags):
        return json.loads(self.mark_text(json.dumps(report), *flags))

    def scan(self, *words, status=0):
        done = self("scan", "--marks", self.marks, *words, "--json", status=status)
        return json.loads(done.stdout)

    def stored(self, *places):
        """Where each field was found."""
        fields = self.scan("--state", *places)["fields"]
        return {field["name"]: field["stored_in"] for field in fields}

    def probe(self, *words, status=0):
        return json.loads(self("probe", "--marks", self.marks, "--json", *words,
                               status=status).stdout)

    def ledger(self, guards):
        """Writes a ledger that gives each name its guard, and returns its path."""
        path = self.directory / "ledger.json"
        path.write_text(json.dumps([{"name": name, "guard": g} for name, g in guards.items()]))
        return path

    def recorded(self):
        """The last mark of each name in the marks file, or None where it has none."""
        lines = map(json.loads, self.marks.read_text().splitlines())
        return {line["name"]: line.get("mark") for line in lines}

    def reasons(self):
        """Why each name in the marks file has no mark."""
        lines = map(json.loads, self.marks.read_text().splitlines())
        return {line["name"]: line["untraced"] for line in lines if "untraced" in line}

    @contextlib.contextmanager
    def relay(self, upstream, *flags, **options):
        """Yields the URL of a relay."""
        with self.cli.start("audit", "mark", "--marks", self.marks, "--listen", "127.0.0.1:0",
                            "--upstream", upstream, *flags, stdout=subprocess.PIPE,
                            **options) as process:
            try:
                yield process.stdout.readline().decode().strip()
            finally:
                process.terminate()
        assert process.returncode == 0
