"""Includes point one way, in the order that ARCHITECTURE.md gives."""

import re

from harness import ROOT


def test_a_folder_includes_only_from_those_below_it():
    order = re.findall(r"(?m)^\| `src/(\w+)`", (ROOT / "ARCHITECTURE.md").read_text())
    assert sorted(order) == sorted(folder.name for folder in (ROOT / "src").iterdir())
    upward = [
        f"{source.relative_to(ROOT)} includes {included}/"
        for position, folder in enumerate(order)
        for source in (ROOT / "src" / folder).rglob("*.[ch]")
        for included in re.findall(r'#include "(\w+)/', source.read_text())
        if included not in order[position:]
    ]
    assert upward == []
