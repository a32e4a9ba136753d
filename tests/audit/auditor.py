"""Runs `firsthand audit` in a directory of the test's own."""

import json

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
