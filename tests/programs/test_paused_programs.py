"""A Python server, a Node dev server and PostgreSQL go on through pauses and in forks."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness.proxied import BEARER, set_secret
from harness.visits import route_of, visit

PAUSES, FORKS = 5, 10
SLOW = {"timeout": 3_000_000}
# It keeps a list in its memory alone, and holds one connection to the database throughout.
SERVER = """
import http.server, json, os, subprocess, urllib.request
notes = []
database = subprocess.Popen(["sudo", "-u", "postgres", "psql", "-Atq"], cwd="/", text=True,
                            stdin=subprocess.PIPE, stdout=subprocess.PIPE)
def query(statement):
    print(statement, file=database.stdin, flush=True)
    return database.stdout.readline().strip()
query("CREATE TABLE notes (n serial, note text); SELECT 1;")

class Notes(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        note = self.path[1:]
        notes.append(note)
        urllib.request.urlopen(f"https://one.test/{note}").read()
        rows = query(f"INSERT INTO notes (note) VALUES ('{note}');"
                     "SELECT string_agg(note, ' ' ORDER BY n) FROM notes;")
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({
            "notes": notes, "rows": rows.split(), "random": os.urandom(16).hex(),
            "processes": [os.getpid(), query("SELECT pg_backend_pid();")]}).encode())

http.server.HTTPServer(("", 8000), Notes).serve_forever()
"""


def await_in(sandbox, check):
    sandbox.sh(f"until {check}; do sleep 1; done", **SLOW)


@pytest.mark.runtime("vm")
def test_servers_go_through_five_pauses_and_a_fork_of_ten(online, internet, create):
    set_secret(online.api)
    sandbox = create(vcpus=1, memory=1024, ports=[8000, 5173], timeout=7_200_000,
                     networkPolicy={"secrets": ["KEY"], "allow": ["one.test"]})
    online.cli_for(online.api)("cp", Path(__file__).with_name("web"), f"{sandbox.name}:web",
                               timeout=3000)
    sandbox.write("web/main.js", "document.title = 'start'")
    sandbox.write("server.py", SERVER)
    sandbox.start("sh", "-c", "sudo -u postgres /usr/lib/postgresql/*/bin/postgres"
                              " -D /etc/postgresql/*/main")
    vite = sandbox.start("node", "node_modules/vite/bin/vite.js", cwd="web")
    await_in(sandbox, "pg_isready")
    sandbox.start("python3", "server.py")
    await_in(sandbox, "curl -fs localhost:5173/main.js && grep -q :1F40 /proc/net/tcp")

    def fetch(box, port, path):
        return internet.host.call(visit, route_of(box, port), path).ok().body.decode()

    def use(box, note):
        box.write("web/main.js", f"document.title = '{note}'")
        await_in(box, f"curl -fs localhost:5173/main.js | grep -q {note}")
        assert note in fetch(box, 5173, "/main.js")
        assert box.client.get(f"{box.session_path}/cmd/{vite['id']}")["command"]["exitCode"] is None
        answer = json.loads(fetch(box, 8000, f"/{note}"))
        (seen,) = (seen for seen in internet.sites.seen if seen.target == f"/{note}")
        assert seen.headers.get_all("Authorization") == BEARER
        return answer

    run = os.urandom(4).hex()
    notes = [f"first{run}"]
    processes = use(sandbox, notes[0])["processes"]
    for number in range(PAUSES):
        sandbox.pause()
        assert sandbox.resume().session["processesRestored"]
        notes.append(f"pause{number}{run}")
        answer = use(sandbox, notes[-1])
        assert (answer["notes"], answer["rows"], answer["processes"]) == (notes, notes, processes)

    names = online.cli_for(online.api)("fork", "--processes", "--count", str(FORKS),
                                       "--parallel", "2", sandbox.name, timeout=3000).stdout.split()
    boxes = {f"own{number}{run}": box
             for number, box in enumerate([sandbox, *map(online.api.sandbox, names)])}
    with ThreadPoolExecutor(2) as pool:
        answers = dict(zip(boxes, pool.map(use, boxes.values(), boxes)))
    for note, answer in answers.items():
        assert answer["notes"] == answer["rows"] == [*notes, note]
        assert answer["processes"] == processes
    assert len({answer["random"] for answer in answers.values()}) == FORKS + 1
