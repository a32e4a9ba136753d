"""Runs the `console` blocks of a page, and compares what they print with the page.

On the page, a line of `...` stands for any lines, `…` for any text in a line, and a long
hexadecimal number for any other.
"""

import re
import subprocess

from .cli import check_for_sanitizer_report

SEPARATOR = "====\n"


def steps_of(page):
    """Each command, which may go on after a backslash or a pipe, with the output shown."""
    sessions = "".join(re.findall(r"```console\n(.*?)```", page.read_text(), re.DOTALL))
    return [re.fullmatch(r"((?:.*[\\|]\n)*.*)\n((?s:.*))", step).groups()
            for step in re.split(r"(?m)^\$ ", sessions)[1:]]


def matches(shown, printed):
    pattern = re.escape(shown).replace(re.escape("...\n"), r"(.*\n)*").replace("…", ".*")
    return re.fullmatch(re.sub("[0-9a-f]{32,}", "[0-9a-f]+", pattern), printed) is not None


def check_steps(steps, prelude="", prefix=(), **options):
    """Runs them in one shell, where each must succeed. Options go to subprocess.run."""
    script = f"\necho {SEPARATOR}".join(f"{command}\n(exit $?) || exit" for command, _ in steps)
    done = subprocess.run([*prefix, "bash", "-c", f"{prelude}\n{script}"], text=True, timeout=280,
                          stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT, **options)
    check_for_sanitizer_report(done.stdout)
    assert done.returncode == 0, done.stdout
    for (command, shown), printed in zip(steps, done.stdout.split(SEPARATOR), strict=True):
        assert matches(shown, printed), f"{command} printed:\n{printed}"
