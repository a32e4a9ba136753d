"""Samples, their summary, and the table that shows it."""

import json
import statistics
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Iterator, Optional

from .rows import MACHINE, ROWS, RUNTIME_GROUPS, US, Row, Unit


def show(value: float, unit: Unit) -> str:
    if unit == "share":
        return f"{value:.1%}"
    if unit == "bytes":
        return f"{value / 2**20:.1f} MiB" if value < 100 * 2**20 else f"{value / 2**20:.0f} MiB"
    if value < 0.0009995:
        return f"{value * 1e6:.3g} µs"
    return f"{value * 1000:.3g} ms" if value < 0.9995 else f"{value:.2f} s"


def show_ratio(advantage: float, unit: Unit) -> str:
    """`advantage` is the other figure over ours."""
    better, worse = ("faster", "slower") if unit == "s" else ("smaller", "larger")
    factor, word = (advantage, better) if advantage >= 1 else (1 / advantage, worse)
    return f"{factor:.{2 if factor < 10 else 1}f}× {word}"


def markdown_table(lines: list[list[str]]) -> str:
    """The first line has the headings. Empty columns are left out, and the others are aligned."""
    columns = [column for column in zip(*lines) if any(column[1:])]
    widths = [max(map(len, column)) for column in columns]
    lines = [list(line) for line in zip(*columns)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


@dataclass
class Outcome:
    """One row on one runtime."""

    runtime: str
    key: str
    samples: dict[str, list[float]]

    @property
    def row(self) -> Row:
        return ROWS[self.key]

    def median(self, subject: str) -> float:
        return statistics.median(self.samples[subject])

    def spread(self, subject: str) -> float:
        """Half the distance between the quartiles, as a share of the median."""
        values = self.samples[subject]
        if len(values) < 2:
            return 0
        low, middle, high = statistics.quantiles(values, method="inclusive")
        return (high - low) / 2 / middle if middle else 0

    @property
    def peers(self) -> list[str]:
        """The best comes first."""
        return sorted(self.samples.keys() - {US}, key=self.median)

    @property
    def advantage(self) -> Optional[float]:
        """The best peer's median over ours."""
        return self.median(self.peers[0]) / self.median(US) if self.peers else None

    def figure(self, subject: str) -> str:
        spread = f" ±{self.spread(subject):.0%}" if len(self.samples[subject]) > 1 else ""
        return show(self.median(subject), self.row.unit) + spread

    def cells(self) -> list[str]:
        peers = ", ".join(f"{peer} {self.figure(peer)}" for peer in self.peers)
        ratio = show_ratio(self.advantage, self.row.unit) if self.advantage else ""
        return [self.row.title, self.figure(US), peers, ratio]

    def summary(self) -> dict[str, Any]:
        subjects = {name: {"median": self.median(name), "spread": self.spread(name),
                           "samples": values} for name, values in self.samples.items()}
        return {"runtime": self.runtime, "row": self.key, "unit": self.row.unit,
                "subjects": subjects, "advantage": self.advantage}


@dataclass
class Results:
    commands: list[str] = field(default_factory=list)
    setting: dict[str, str] = field(default_factory=dict)
    _outcomes: dict[tuple[str, str], Outcome] = field(default_factory=dict)

    def add(self, runtime: str, key: str, subject: str, value: float) -> None:
        outcome = self._outcomes.setdefault((runtime, key), Outcome(runtime, key, {}))
        outcome.samples.setdefault(subject, []).append(value)

    def runtimes(self) -> list[str]:
        measured = {runtime for runtime, _ in self._outcomes}
        return [runtime for runtime in [*RUNTIME_GROUPS, MACHINE] if runtime in measured]

    def outcomes(self, runtime: str) -> Iterator[Outcome]:
        for key in ROWS:
            if (outcome := self._outcomes.get((runtime, key))) and US in outcome.samples:
                yield outcome

    def table(self, runtime: str) -> str:
        heads = ["Measure", "Cost" if runtime == MACHINE else "Firsthand", "Beside it", "Ratio"]
        return markdown_table([heads, *(outcome.cells() for outcome in self.outcomes(runtime))])

    def save(self, path: Path) -> None:
        rows = [o.summary() for runtime in self.runtimes() for o in self.outcomes(runtime)]
        document = {"commands": self.commands, "setting": self.setting, "rows": rows}
        path.write_text(json.dumps(document, indent=1) + "\n")

    def load(self, path: Path) -> None:
        """Its rows replace those that are already here."""
        document = json.loads(path.read_text())
        self.commands += document["commands"]
        self.setting.update(document["setting"])
        for row in document["rows"]:
            samples = {name: subject["samples"] for name, subject in row["subjects"].items()}
            outcome = Outcome(row["runtime"], row["row"], samples)
            self._outcomes[outcome.runtime, outcome.key] = outcome
