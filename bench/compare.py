"""Two builds side by side. They take turns, so that a change in the machine's load hits both."""

import statistics
from dataclasses import dataclass, field

from .results import Results, markdown_table, show, show_ratio
from .rows import ROWS, US

HEADS = ["Runtime", "Measure", "This build", "The other", "Ratio", "Its noise", "Within it"]


def noise(medians: list[float]) -> float:
    """The range of one build's rounds, as a share of their median."""
    middle = statistics.median(medians)
    return (max(medians) - min(medians)) / abs(middle) if middle else 0


@dataclass
class Comparison:
    # For each runtime and row, each round's median for this build, and for the other.
    rounds: dict[tuple[str, str], tuple[list[float], list[float]]] = field(default_factory=dict)

    def add_round(self, side: int, results: Results) -> None:
        """`side` is 0 for this build and 1 for the other."""
        for runtime in results.runtimes():
            for outcome in results.outcomes(runtime):
                sides = self.rounds.setdefault((runtime, outcome.key), ([], []))
                sides[side].append(outcome.median(US))

    def cells(self, runtime: str, key: str) -> list[str]:
        sides, row = self.rounds[runtime, key], ROWS[key]
        ours, theirs = statistics.median(sides[0]), statistics.median(sides[1])
        cells = [runtime, row.title, show(ours, row.unit), show(theirs, row.unit),
                 show_ratio(theirs / ours, row.unit) if min(ours, theirs) > 0 else ""]
        if min(map(len, sides)) < 2:
            return [*cells, "unknown", ""]
        return [*cells, f"{noise(sides[1]):.1%}", self.verdict(runtime, key)]

    def verdict(self, runtime: str, key: str) -> str:
        """Only the other build's noise counts, so that an erratic build cannot excuse itself."""
        sides = self.rounds[runtime, key]
        ours, theirs = statistics.median(sides[0]), statistics.median(sides[1])
        if abs(ours - theirs) <= noise(sides[1]) * abs(theirs):
            return "yes"
        return "no, lower" if ours < theirs else "no, higher"

    def table(self) -> str:
        measured = [name for name, sides in self.rounds.items() if all(sides)]
        lacking = [f"\nOnly one build has a figure for {key} ({runtime})."
                   for (runtime, key), sides in self.rounds.items() if not all(sides)]
        rows = [HEADS, *(self.cells(*name) for name in measured)]
        return markdown_table(rows) + "".join(lacking)
