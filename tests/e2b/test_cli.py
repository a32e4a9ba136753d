"""E2B's command line."""

import json
import os
import pty
import re
import select
import subprocess
import termios

import pytest

from harness.waiting import TIMEOUT_S, wait_until

from .service import HERE

pytestmark = [pytest.mark.slow_in_a_vm, pytest.mark.timeout(900)]

NOT_DRIVEN = {
    "auth": "unsupported: it logs in to E2B's website, and E2B_API_KEY replaces that",
    "template": "test_templates.py is about those",
    "sandbox snapshot": "test_templates.py is about those",
}


class Cli:
    def __init__(self, service):
        self.service = service
        self.driven = set()

    def __call__(self, command, *words, **options):
        self.driven.add(f"sandbox {command}")
        return self.service.cli("sandbox", command, *words, **options)

    def json(self, command, *words):
        return json.loads(self(command, "--format", "json", *words).stdout)

    def at_terminal(self, command, *words, typed):
        """Types at the shell's prompt, and returns all that showed."""
        self.driven.add(f"sandbox {command}")
        terminal, its_end = pty.openpty()
        termios.tcsetwinsize(terminal, (30, 100))
        words = self.service.command("node", "node_modules/.bin/e2b", "sandbox", command, *words)
        with subprocess.Popen(words, cwd=HERE, env=self.service.environment(), stdin=its_end,
                              stdout=its_end, stderr=its_end) as process:
            os.close(its_end)
            shown = b""
            try:
                while select.select([terminal], [], [], TIMEOUT_S)[0]:
                    shown += os.read(terminal, 4096)
                    if typed and b"$ " in shown:
                        os.write(terminal, typed.encode())
                        typed = ""
            except OSError:  # the program has closed its end
                process.wait()
            finally:
                process.kill()
                os.close(terminal)
        assert process.returncode == 0, shown
        return shown.decode()

    def commands(self, *group):
        listing = self.service.cli(*group, "--help").stdout.partition("Commands:")[2]
        names = set(re.findall(r"^  (\w+)", listing, re.MULTILINE)) - {"help"}
        return {" ".join([*group, name]) for name in names}


def test_every_command_works(e2b):
    cli = Cli(e2b)
    created = cli("create", "--detach", "--timeout", "900").stdout
    [listed] = cli.json("list")
    box = listed["sandboxId"]
    assert box in created and cli.json("info", box)["state"] == "running"

    done = cli("exec", "-u", "root", "-c", "/tmp", "-e", "A=b", box,
               "echo $USER $PWD $A; tee /tmp/piped; echo bad >&2; exit 3", input="in", status=3)
    assert done.stdout == "root /tmp b\nin" and "bad" in done.stderr
    assert "hi 30 100" in cli.at_terminal(
        "connect", "-e", "WORD=hi", box, typed="echo $WORD $(stty size); exit\r")
    wait_until(lambda: '"memTotal"' in cli("metrics", "--format", "json", box).stdout)

    cli("pause", box)
    assert [one["sandboxId"] for one in cli.json("list", "--state", "paused")] == [box]
    cli("resume", box)
    assert cli("exec", box, "cat", "/tmp/piped").stdout == "in"
    assert re.search("started.*stopped.*started", cli("logs", box).stdout, re.DOTALL)
    cli("kill", "--all")
    assert e2b.api.sandboxes() == []

    every = cli.commands() - {"sandbox"} | cli.commands("sandbox")
    assert every - cli.driven == set(NOT_DRIVEN)
