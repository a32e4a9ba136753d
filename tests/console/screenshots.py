"""Photographs every screen of the console: empty and with 1,000 sandboxes, wide and narrow.

Usage: tests/console/run --screenshots DIRECTORY. The README's picture is DIRECTORY/console.png.
"""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from playwright.sync_api import expect

from browsing import NARROW, OFFLINE, WIDE, Tab, admin_link, chromium, console_host, link_for
from harness.builds import build

SANDBOXES = 1000
HISTORY_S = 240
TEAMS = ["agents", "evals", "web"]
SECTIONS = ["sandboxes", "snapshots", "images", "images/builds", "drives", "secrets", "usage",
            "activity"]
LOOKS = {"wide": (WIDE, "light"), "dark": (WIDE, "dark"), "narrow": (NARROW, "light")}
LOADS = [(96, 1, 11), (40, 2, 37), (64, 1, 23), (20, 1, 47)]  # MiB, and seconds busy and idle
HOLD = "head -c {}m /dev/urandom >/dev/shm/held; "
BURSTS = "while :; do timeout {} sh -c 'while :; do :; done'; sleep {}; done"
TEST_RUN = """for suite in parser lexer resolver planner; do echo "PASS tests/$suite"; done
printf '\\033[31mFAIL\\033[0m tests/cache\\n'; echo 'expected 3 entries, found 2' >&2; exit 1"""


def create(api, name, team, **fields):
    return api.create(**{"name": name, "tags": {"team": team}, "networkPolicy": OFFLINE,
                         "timeout": 4 * 3600_000, **fields})


def add_history(api):
    """A sandbox with commands, ports, a network log, snapshots and forks."""
    api.request("PUT", "/v1/secrets/MODEL_KEY",
                {"value": "an-example-value", "domains": ["api.model.example"]}).ok()
    api.post("/v1/drives/package-cache", {"maxSizeBytes": 1 << 30})
    build(api, "FROM default\nRUN echo ready >/tmp/app", name="app:v2", networkPolicy=OFFLINE)
    build(api, "FROM default\nRUN false", name="app:v3", networkPolicy=OFFLINE)
    web = create(api, "web-preview", "web", ports=[3000, 9229], privatePorts=[9229],
                 networkPolicy={"allow": ["registry.example", "*.git.example"]},
                 mounts={"/cache": {"drive": "package-cache"}})
    for step in range(3):
        web.sh(f"mkdir -p src; echo {step} >src/index.js; seq 99999 >src/part-{step}.js")
        snapshot = web.snapshot(keep_running=True)
        fork = web.fork(name=f"web-attempt-{step + 1}")
        if step == 1:
            fork.snapshot(keep_running=True)
            fork.fork(name="web-attempt-2b").stop()
            fork.stop()
    web.run("sh", "-c", "nslookup tracker.example; nslookup paste.example")
    web.sh("echo 'tests.passed 17' >/dev/telemetry; echo 'phase linking' >/dev/telemetry")
    web.run("tail", "/dev/zero")
    web.run("sh", "-c", TEST_RUN)
    return snapshot["id"]


def populate(daemon):
    """Returns the project, and the id of a snapshot that has a parent."""
    api = daemon.new_project("acme")
    snapshot = add_history(api)
    create(daemon.new_project("globex"), "crawler", "web")
    workers = [create(api, f"agent-{number}", TEAMS[number % 2]) for number in range(1, 27)]

    def add_stopped(number):
        create(api, f"eval-{number}", TEAMS[number % 3], persistent=number % 10 == 0).stop()

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(add_stopped, range(1, SANDBOXES - len(api.sandboxes()) + 1)))
    for worker, (held, busy, idle) in zip(workers[::2], LOADS):
        worker.start("sh", "-c", HOLD.format(held) + BURSTS.format(busy, idle))
    workers[3].start("sh", "-c", f"sleep {HISTORY_S // 2}; {HOLD.format(12)} while :; do :; done")
    return api, snapshot


def photograph(tab, path):
    tab.page.wait_for_timeout(700)
    tab.page.screenshot(path=f"{path}.png", full_page=True, clip={
        "x": 0, "y": 0, "width": tab.page.viewport_size["width"], "height": 1300})
    assert not tab.faults and not tab.overflow(), (path, tab.faults, tab.overflow())


def tour(tab, prefix, places):
    for place in places:
        photograph(tab.go(place), f"{prefix}-{place.replace('/', '-').replace('?', '-')}")


def tour_details(tab, prefix, snapshot):
    tabs = ["overview", "commands", "terminal", "ports", "network"]
    tour(tab, prefix, [f"sandboxes/web-preview/{name}" for name in tabs])
    tab.go("sandboxes/web-preview/commands").rows().filter(has_text="/dev/zero").click()
    photograph(tab, f"{prefix}-out-of-memory")
    tab.open_shell("web-preview")
    tab.enter("ls -l --color / src")
    photograph(tab, f"{prefix}-shell")
    tab.button("Fork").click()
    photograph(tab, f"{prefix}-dialog")
    tab.button("Cancel").click()
    tab.go(f"snapshots/{snapshot}?q=web").button("Verify").click()
    tab.button("Compare").click()
    expect(tab.guest_panel("Changed files")).to_be_visible()
    photograph(tab, f"{prefix}-snapshot")
    tab.button("Help").click()
    photograph(tab, f"{prefix}-help")
    tab.button("Close").click()


def tour_all(context, daemon, api, empty, snapshot, prefix):
    tab = Tab(context, link_for(empty)).signed_in()
    tour(tab, f"{prefix}-empty", SECTIONS)
    tab.button("Sign out").click()
    photograph(tab, f"{prefix}-signed-out")
    tab = Tab(context, link_for(api)).signed_in()
    tour(tab, prefix, [*SECTIONS, "sandboxes?status=stopped", "usage?span=hour&tag=team",
                       "sandboxes/agent-4", "sandboxes/eval-10", "sandboxes/no-such"])
    tour_details(tab, prefix, snapshot)
    tour(Tab(context, admin_link(daemon)).signed_in(), f"{prefix}-admin",
         ["projects", "sandboxes", "projects/globex", "projects/acme/agent-4", "usage", "hosts"])


def main(directory):
    with console_host() as daemon, chromium() as browser:
        api, snapshot = populate(daemon)
        empty = daemon.new_project("new-project")
        time.sleep(HISTORY_S)
        with browser.new_context(viewport={"width": 1280, "height": 680}) as context:
            tab = Tab(context, link_for(api)).signed_in().go("sandboxes")
            tab.page.wait_for_timeout(3000)
            tab.page.screenshot(path=directory / "console.png")
        for look, (size, scheme) in LOOKS.items():
            with browser.new_context(viewport=size, color_scheme=scheme) as context:
                tour_all(context, daemon, api, empty, snapshot, directory / look)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
