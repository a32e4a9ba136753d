"""Each screen of a tenant's console, used as a person would use it."""

import csv
import re

from playwright.sync_api import expect

from browsing import NARROW, OFFLINE
from harness import wait_until
from harness.builds import build

EMPTY = {"sandboxes": "No sandboxes yet", "snapshots": "No snapshots yet",
         "images/builds": "No builds yet", "drives": "No drives yet", "secrets": "No secrets yet",
         "usage": "No usage in this span", "sandboxes/nobody": "this project has no sandbox",
         "snapshots/snap_0": "this project has no snapshot", "nowhere": "no such screen"}


def test_an_empty_project_says_what_each_screen_is_for(open_tab):
    tab = open_tab()
    for place, words in EMPTY.items():
        expect(tab.go(place).main).to_contain_text(words)


def test_the_list_follows_events_and_shows_which_sandbox_spins(open_tab, create):
    tab = open_tab()
    names = tab.rows().get_by_role("link")
    create("job-10").start("sh", "-c", "while :; do :; done")
    create("job-9", tags={"team": "red"})
    create("job-1", persistent=False).stop()
    # This is less than the time after which the list would be loaded again without an event.
    expect(names).to_have_text(["job-9", "job-10", "job-1"], timeout=25_000)

    tab.page.get_by_role("searchbox").fill("team:red")
    expect(names).to_have_text(["job-9"])
    tab.page.get_by_role("button", name="Stopped").click()
    tab.button("Show all").click()
    tab.page.get_by_role("button", name="Stopped").click()
    expect(names).to_have_text(["job-1"])
    tab.page.get_by_role("button", name="All").click()
    tab.button("Name").click()
    expect(names).to_have_text(["job-1", "job-9", "job-10"])
    tab.button("Name").click()
    expect(names).to_have_text(["job-10", "job-9", "job-1"])

    ranking = tab.region("Most CPU").get_by_role("listitem")
    expect(ranking).to_have_text([re.compile(r"^job-10[1-9]\d*%$"), re.compile("^job-9")])
    ranking.first.get_by_role("link").click()
    expect(tab.region("CPU")).to_contain_text(re.compile(r"[1-9]\d*% of a core"))
    expect(tab.main.locator(".chart canvas")).to_have_count(4)


def test_a_long_list_is_drawn_a_page_at_a_time(open_tab, project):
    for number in range(60):
        body = {"value": "an-example-value", "domains": ["api.example"]}
        project.request("PUT", f"/v1/secrets/KEY_{number}", body).ok()
    tab = open_tab().go("secrets")
    tab.button("Name").click()
    expect(tab.rows()).to_have_count(50)
    tab.button("Next").click()
    expect(tab.rows()).to_contain_text([f"KEY_{number}" for number in range(50, 60)])
    assert "an-example-value" not in tab.page.content()


def test_output_is_followed_and_bounded_and_marked_as_the_guests_word(open_tab, create):
    box = create("box")
    box.sh("echo 'tests.passed 17' >/dev/telemetry; mkfifo /tmp/go")
    box.start("sh", "-c", "echo first; read _ </tmp/go; seq 300000; exit 3")
    tab = open_tab().go("sandboxes/box/commands")
    output, command = tab.guest_panel("Output"), tab.region("Command")
    expect(output.locator("pre")).to_have_text("first")
    box.sh("echo >/tmp/go")
    expect(command.locator(".guest").first).to_have_text("guest-reported: exit 3")
    expect(output).to_contain_text("300000")
    expect(output).to_contain_text("Only the end is shown")
    assert len(output.locator("pre").text_content()) == 200_000
    for marked in (output, command.locator(".guest").first):
        expect(marked).to_have_css("border-top-style", "dashed")

    sleeper = box.start("sleep", "600")
    tab.go(f"sandboxes/box/commands/{sleeper['id']}").confirm("Kill")
    expect(command).to_contain_text("exit 137")
    expect(command.locator(".guest")).to_have_count(0)  # The host ended it, and so knows.
    expect(tab.go("sandboxes/box").guest_panel("Telemetry")).to_contain_text("tests.passed17")


def test_a_kill_for_memory_is_told_apart_from_a_guests_own_137(open_tab, create):
    box = create("box")
    pretender = box.run("sh", "-c", "exit 137").command
    hog = box.run("tail", "/dev/zero").command
    tab = open_tab().go(f"sandboxes/box/commands/{hog['id']}")
    expect(tab.main.get_by_role("alert")).to_contain_text("the host's kernel killed 1 process")
    tab.go(f"sandboxes/box/commands/{pretender['id']}")
    expect(tab.region("Command")).to_contain_text("guest-reported: exit 137")
    expect(tab.main.get_by_role("alert")).to_have_count(0)
    expect(tab.rows().filter(has_text="out of memory")).to_contain_text(["tail /dev/zero"])


def test_the_terminal_runs_a_shell_for_as_long_as_its_sandbox_is_shown(open_tab, create):
    box = create("box")
    tab = open_tab()
    assert not any(request.url.endswith("terminal.js") for request in tab.requests)
    screen = tab.open_shell("box")
    tab.enter(r"kept=42; printf '\033[38;2;1;2;3m%s\033[0m\n' $((6 * 7))-true")
    expect(screen.get_by_text("42-true")).to_have_css("color", "rgb(1, 2, 3)")
    expect(screen).to_have_css("color", "rgb(227, 232, 238)")  # from its constructed style sheet
    tab.page.keyboard.press("Control+]")
    expect(tab.button("Close")).to_be_focused()
    tab.link("Ports").click()
    tab.link("Terminal").click()
    tab.page.locator(".xterm").click()
    tab.enter("exit $kept")
    expect(tab.guest_panel("Terminal")).to_contain_text("guest-reported: exit 42")

    tab.button("New shell").click()
    expect(screen).not_to_contain_text("42-true")
    expect(screen).to_contain_text("$")
    tab.enter("exec sleep 600")
    wait_until(lambda: box.run("pidof", "sleep").exit_code == 0, "the shell's program")
    tab.go("sandboxes")
    wait_until(lambda: box.run("pidof", "sleep").exit_code != 0, "the shell to be hung up", 30)
    assert tab.page.evaluate("document.adoptedStyleSheets.length") == 0


def test_a_sandbox_is_snapshotted_forked_stopped_resumed_and_deleted(open_tab, create, project):
    box = create("box")
    tab = open_tab().go("sandboxes/box")
    tab.button("Snapshot").click()
    expect(tab.page.locator(".toasts")).to_contain_text("Made the snapshot")
    assert len(project.snapshots()) == 1 and box.status() == "running"

    box.sh("echo unsaved >note")
    tab.confirm("Fork", name="box")
    expect(tab.page.get_by_role("dialog").get_by_role("alert")).to_contain_text("box")
    tab.button("Cancel").click()
    tab.confirm("Fork", name="copy")
    expect(tab.page.get_by_role("heading", level=1)).to_have_text("copy")
    copy = project.sandbox("copy")
    assert copy.read("note") == b"unsaved\n"

    tab.confirm("Stop")
    expect(tab.button("Resume")).to_be_visible()
    assert copy.status() == "stopped"
    tab.button("Resume").click()
    expect(tab.button("Stop")).to_be_visible()
    assert copy.status() == "running"
    tab.confirm("Delete")
    expect(tab.rows().get_by_role("link")).to_have_text(["box"])
    assert [record["name"] for record in project.sandboxes()] == ["box"]


def test_the_tree_leads_to_a_record_its_verification_its_diff_and_a_restore(
        open_tab, create, project):
    box = create("box")
    box.sh("echo one >old")
    first = box.snapshot(keep_running=True)
    box.fork(name="branch").snapshot()
    box.fork(name="leaf")
    box.sh("rm old; echo two >new")
    second = box.snapshot()
    tab = open_tab().go("snapshots")
    expect(tab.rows().locator(".owner")).to_have_text(["box", "branch", "leaf", "box"])
    assert [row.get_attribute("aria-level") for row in tab.rows().all()] == list("1221")

    tab.rows().last.click()
    record = tab.region("Signed record")
    record.get_by_text("The statement that is signed").click()
    expect(record.locator("pre")).to_contain_text(second["checksum"])
    tab.button("Verify").click()
    expect(record).to_contain_text("Verified")
    with tab.page.expect_download() as saving:
        tab.button("Download").click()
    assert b"application/vnd.in-toto+json" in saving.value.path().read_bytes()
    tab.page.get_by_label("Beneath").fill("/home")
    tab.button("Compare").click()
    expect(tab.guest_panel("Changed files").get_by_role("listitem")).to_have_text(
        ["added /home/sandbox/new", "deleted /home/sandbox/old"])

    tab.go(f"snapshots/{first['id']}").confirm("Restore", name="again")
    expect(tab.page.get_by_role("heading", level=1)).to_have_text("again")
    again = project.sandbox("again")
    assert again.read("old") == b"one\n" and again.record["networkPolicy"] == OFFLINE


def test_the_other_screens_show_their_objects_and_fit_a_narrow_window(open_tab, create, project):
    project.post("/v1/drives/cache", {"maxSizeBytes": 64 << 20})
    build(project, "FROM default\nENV A=b", name="app:v1", networkPolicy=OFFLINE)
    name = "a-long-name-" * 8
    box = create(name, tags={"team": "=red"}, ports=[3000], mounts={"/cache": {"drive": "cache"}},
                 networkPolicy={"allow": ["allowed.example"]})
    box.stop()  # The meter counts a session at its end, and else only at the next minute.
    box.resume().run("nslookup", "refused.example")
    snapshot = box.snapshot(keep_running=True)["id"]
    wait_until(lambda: any(row["tag"] and row["sessions"]
                           for row in project.get("/v1/usage", tag="team")["rows"]), "the meter")
    tab = open_tab()
    tab.page.set_viewport_size(NARROW)
    for place, words in {
        "sandboxes": name, f"sandboxes/{name}": "cache at /cache",
        f"sandboxes/{name}/commands": "nslookup", f"sandboxes/{name}/ports": "3000",
        f"sandboxes/{name}/network": "guest-reported: refused.example", "snapshots": name,
        f"snapshots/{snapshot}": snapshot, "images": "app:v1", "images/builds": "ready",
        "drives": name, "activity": "sandbox.create", "usage": "Running sandboxes1 of 1,000",
        "usage?span=dates&tag=team": "=red",
    }.items():
        expect(tab.go(place).main).to_contain_text(words)
        assert tab.overflow() == 0, place

    with tab.page.expect_download() as saving:
        tab.button("Download CSV").click()
    rows = csv.DictReader(saving.value.path().read_text().splitlines())
    assert "'=red" in [row["tag"] for row in rows if int(row["sessions"])]


def test_the_keyboard_alone_finds_a_sandbox_and_stops_it(open_tab, create):
    boxes = [create(name, persistent=False) for name in ("other", "pick-1", "pick-2")]
    tab = open_tab().go("drives")
    keys = tab.page.keyboard
    keys.press("?")
    expect(tab.page.get_by_role("dialog")).to_contain_text("Go to Sandboxes")
    keys.press("Escape")
    expect(tab.page.locator("dialog")).to_have_count(0)
    keys.type("gs")
    expect(tab.rows()).to_have_count(3)
    keys.type("/pick")
    expect(tab.rows()).to_have_count(2)
    for key in ("ArrowDown", "j", "k", "ArrowDown", "Enter"):
        keys.press(key)
    expect(tab.button("Stop")).to_be_visible()
    for _ in ("Sandboxes", "Snapshot", "Fork", "Stop"):
        keys.press("Tab")
    keys.press("Enter")
    expect(tab.button("Cancel")).to_be_focused()
    keys.press("Escape")
    expect(tab.page.locator("dialog")).to_have_count(0)
    expect(tab.button("Stop")).to_be_focused()
    keys.press("Enter")
    expect(tab.button("Cancel")).to_be_focused()
    keys.press("Tab")
    keys.press("Enter")
    expect(tab.button("Resume")).to_be_visible()
    assert [box.status() for box in boxes] == ["running", "running", "stopped"]
