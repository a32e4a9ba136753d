"""Vite, Playwright and Node's own watcher."""

import contextlib
import json
import socket
from pathlib import Path
from urllib.parse import urlsplit

import websocket

from harness import wait_until
from harness.visits import route_of, visit

WEB = Path(__file__).with_name("web")
PAGE = '<script type="module" src="/main.js"></script>'
BROWSE = """
import { chromium } from "playwright-core";
const browser = await chromium.launch({ executablePath: "/usr/bin/chromium", timeout: 900_000 });
const page = await browser.newPage();
page.setDefaultTimeout(600_000);
await page.setContent(`<button onclick="this.textContent = 6 * 7">ask</button>`);
await page.click("button");
console.log(await page.textContent("button"));
await page.screenshot({ path: "page.png" });
await browser.close();
"""


def with_packages(online, sandbox):
    online.cli_for(online.api)("cp", WEB, f"{sandbox.name}:web", timeout=900)
    return sandbox


def test_vite_reloads_over_its_websocket_after_an_upload_and_wakes_in_a_fork(
        online, internet, create):
    prepared = with_packages(online, create())
    prepared.write("web/index.html", PAGE)
    prepared.write("web/main.js", "document.title = 'first'")
    sandbox = prepared.fork(
        live=True, ports=[5173], privatePorts=[5173], wakeOnVisit=True, readyTimeout=240_000,
        start="cd web && exec npx vite", ready="curl -fsS -o /dev/null localhost:5173")
    route = route_of(sandbox, 5173)
    address, token = urlsplit(route["url"]), {"Firsthand-Port-Token": route["token"]}

    def fetch(path):
        return internet.host.call(visit, route, path, token).ok().body.decode()

    assert "/@vite/client" in fetch("/") and "first" in fetch("/main.js")
    stream = internet.host.call(socket.create_connection, ("127.0.0.1", address.port), 240)
    with contextlib.closing(websocket.create_connection(
            f"ws://{address.netloc}/", socket=stream, header=token, subprotocols=["vite-hmr"],
            suppress_origin=True)) as updates:
        assert json.loads(updates.recv())["type"] == "connected"
        sandbox.write("web/main.js", "document.title = 'second'")
        assert json.loads(updates.recv())["type"] == "full-reload"
    assert "second" in fetch("/main.js")

    sandbox.stop()
    assert "second" in fetch("/main.js")
    route = route_of(sandbox.fork(), 5173)
    token = {"Firsthand-Port-Token": route["token"]}
    assert "second" in fetch("/main.js")


def test_playwright_drives_chromium(online, create):
    sandbox = with_packages(online, create())
    sandbox.write("web/browse.js", BROWSE)
    assert sandbox.sh("cd web; node browse.js") == "42\n"
    assert sandbox.read("web/page.png").startswith(b"\x89PNG")


def test_nodes_watcher_restarts_after_each_upload(create):
    sandbox = create()

    def upload(version):
        sandbox.write("app.js", f"require('fs').appendFileSync('/tmp/runs', '{version}')")

    upload(0)
    sandbox.start("sh", "-c", "exec node --watch app.js >/tmp/log")
    for version in range(4):
        wait_until(lambda: sandbox.sh("grep -c Completed /tmp/log || :") == f"{version + 1}\n")
        if version < 3:
            upload(version + 1)
    assert sandbox.sh("cat /tmp/runs") == "0123"
