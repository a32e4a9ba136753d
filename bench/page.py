"""Writes results into docs/performance.md, and draws its chart."""

from html import escape
from pathlib import Path

from .results import Outcome, Results, show
from .rows import MACHINE, US

BEGIN, END = "<!-- results -->", "<!-- end of results -->"
CHARTED = ["snapshot", "snapshot-quiet", "snapshot-edit", "restore", "restore-and-read", "copy",
           "exec", "job", "restores", "forks"]
WIDTH, LABEL_WIDTH, BAR_WIDTH, LINE = 720, 110, 510, 18
OUR_COLOUR, PEER_COLOUR = "#0b6bcb", "#b6bec8"


def draw_row(outcome: Outcome, top: int) -> list[str]:
    """A title and a bar for each subject, one line each. Every row has a scale of its own."""
    title = escape(outcome.row.title.replace("`", ""))
    parts = [f'<text x="16" y="{top + 13}" font-weight="bold">{title}</text>']
    longest = max(map(outcome.median, outcome.samples))
    for line, subject in enumerate([US, *outcome.peers], start=1):
        y, value = top + line * LINE, outcome.median(subject)
        length = max(1, round(BAR_WIDTH * value / longest))
        colour = OUR_COLOUR if subject == US else PEER_COLOUR
        parts.append(
            f'<text x="{LABEL_WIDTH - 8}" y="{y + 12}" text-anchor="end">{escape(subject)}</text>'
            f'<rect x="{LABEL_WIDTH}" y="{y + 1}" width="{length}" height="14" fill="{colour}"/>'
            f'<text x="{LABEL_WIDTH + length + 6}" y="{y + 12}">'
            f'{show(value, outcome.row.unit)}</text>')
    return parts


def chart(results: Results) -> str:
    parts, top = [], 12
    for outcome in results.outcomes("container"):
        if outcome.key in CHARTED:
            drawn = draw_row(outcome, top)
            parts += drawn
            top += len(drawn) * LINE + 12
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{top}" role="img" '
        'font-family="sans-serif" font-size="12" fill="#1c2430">',
        "<title>Median times of Firsthand and its peers; shorter is better</title>",
        '<rect width="100%" height="100%" fill="white"/>', *parts, "</svg>\n"])


def section(results: Results) -> str:
    parts = ["![Median times of Firsthand and its peers](performance.svg)"]
    for runtime in results.runtimes():
        title = "The machine's own costs" if runtime == MACHINE else f"The `{runtime}` runtime"
        parts += [f"### {title}", results.table(runtime)]
    parts += ["### Measured with", "\n".join(["```sh", *results.commands, "```"]),
              "\n".join(f"- {name}: {value}" for name, value in results.setting.items())]
    return "\n\n".join(parts)


def update(docs: Path, results: Results) -> None:
    page = docs / "performance.md"
    before, _, rest = page.read_text().partition(BEGIN)
    _, found, after = rest.partition(END)
    if not found:
        raise SystemExit(f"{page} has lost the comments that mark where the results go")
    page.write_text(f"{before}{BEGIN}\n{section(results)}\n{END}{after}")
    (docs / "performance.svg").write_text(chart(results))
