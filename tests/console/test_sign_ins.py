"""Signing in, what a sign-in may do, and its end."""

import re

from playwright.sync_api import expect

from browsing import admin_link, link_for
from harness import wait_until

SET_HIDDEN = """(hidden) => {
    Object.defineProperty(document, "hidden", {value: hidden, configurable: true});
    document.dispatchEvent(new Event("visibilitychange"));
}"""


def issue(host, project, **fields):
    issued = host.operator.post(f"/operator/projects/{project.project_id}/tokens", fields)
    return project.with_token(issued["token"]), issued["id"]


def client_of(tab, listener):
    """Has the tab's own token."""
    return listener.with_token(tab.page.evaluate("sessionStorage.getItem('firsthand-token')"))


def heading(tab):
    return tab.page.get_by_role("heading", level=1)


def test_a_link_works_once_leaves_no_trace_and_needs_no_cookie(open_tab, project, context):
    link = link_for(project)
    secret = link.partition("=")[2]
    tab = open_tab(link).signed_in()
    history = context.new_cdp_session(tab.page).send("Page.getNavigationHistory")
    assert not [entry for entry in history["entries"] if secret in entry["url"]]
    assert secret not in tab.page.url
    tab.page.reload()
    tab.signed_in()
    assert context.cookies() == [] and tab.page.evaluate("localStorage.length") == 0

    second = open_tab(link)
    expect(heading(second)).to_have_text("This link no longer works")
    second.page.reload()
    expect(heading(second)).to_have_text("Sign in with a link")
    second.page.goto(link_for(project))  # Only the fragment changes, so the page stays loaded.
    assert "sign-in" not in second.signed_in().page.url

    former = client_of(tab, project)
    tab.button("Sign out").click()
    expect(heading(tab)).to_have_text("You are signed out")
    assert tab.page.evaluate("sessionStorage.length") == 0
    wait_until(lambda: former.request("GET", "/v2/sandboxes").status == 401, "the token's end")


def test_a_read_only_sign_in_shows_no_action_and_changes_nothing(open_tab, create, project, host):
    box, asleep = create("box", ports=[3000], privatePorts=[3000]), create("asleep")
    snapshot = asleep.snapshot()["id"]
    box.start("sleep", "600")
    before = project.sandboxes(), project.snapshots()
    tab = open_tab(link_for(issue(host, project, readOnly=True)[0])).signed_in()
    actions = tab.page.get_by_role("button", name=re.compile(
        "^(Stop|Resume|Snapshot|Fork|Delete|Kill|Restore|Open a shell)$"))
    for place, words in {"sandboxes/box": "Details", "sandboxes/box/terminal": "Details",
                         "sandboxes/box/commands": "sleep 600", "sandboxes/asleep": "Details",
                         "sandboxes/box/ports": "3000", f"snapshots/{snapshot}": "Verify"}.items():
        expect(tab.go(place).main).to_contain_text(words)
        expect(actions).to_have_count(0)
        expect(tab.link("Terminal")).to_have_count(0)

    reader = client_of(tab, project)
    for method, path in [("DELETE", box.path), ("POST", f"{box.session_path}/stop"),
                         ("POST", f"{box.session_path}/interactive"), ("POST", f"{box.path}/fork"),
                         ("GET", f"{asleep.path}?resume=true"),
                         ("DELETE", f"/v2/sandboxes/snapshots/{snapshot}")]:
        assert reader.request(method, path).status == 403, path
    assert (project.sandboxes(), project.snapshots()) == before


def test_revoking_the_token_takes_everything_down_and_hangs_up_the_shell(
        open_tab, create, project, host):
    box = create("confidential")
    holder, token_id = issue(host, project)
    tab = open_tab(link_for(holder)).signed_in()
    tab.open_shell("confidential")
    tab.enter("exec sleep 600")
    wait_until(lambda: box.run("pidof", "sleep").exit_code == 0, "the shell's program")
    host.operator.delete(f"/operator/tokens/{token_id}")
    expect(heading(tab)).to_have_text("Your sign-in has ended")
    expect(tab.page).to_have_title("Firsthand")
    assert not re.search("confidential|xterm", tab.page.content())
    assert tab.page.evaluate("sessionStorage.length") == 0
    wait_until(lambda: box.run("pidof", "sleep").exit_code != 0, "the shell to be hung up", 30)


def test_a_hidden_tab_asks_for_nothing_and_an_outage_is_shown_and_survived(
        open_tab, create, context):
    context.clock.install()
    create("first")
    tab = open_tab()
    expect(tab.rows()).to_have_count(1)
    with tab.page.expect_event("requestfailed", lambda request: "/v1/events" in request.url):
        wait_until(lambda: tab.page.title() and "/v1/events" in str(tab.requests), "the stream")
        tab.page.evaluate(SET_HIDDEN, True)
    create("second")
    tab.page.wait_for_timeout(100)
    tab.requests.clear()
    context.clock.run_for(120_000)
    tab.page.wait_for_timeout(300)
    assert tab.requests == []

    context.set_offline(True)
    tab.page.evaluate(SET_HIDDEN, False)
    expect(tab.main.get_by_role("alert")).to_contain_text("The daemon cannot be reached")
    expect(tab.rows()).to_have_count(1)
    context.set_offline(False)
    context.clock.run_for(5000)
    expect(tab.rows()).to_have_count(2)
    expect(tab.main.get_by_role("alert")).to_have_count(0)


def test_the_admins_screens_work_and_are_only_on_the_admin_listener(
        open_tab, create, project, host):
    box = create("box")
    link = admin_link(host)
    tenant = open_tab()
    for place in ("projects", "hosts"):
        expect(tenant.go(place).main).to_contain_text("no such screen")
    assert client_of(tenant, project).request("GET", "/operator/projects").status >= 400
    misplaced = open_tab(f"{tenant.origin}/console/#{admin_link(host).partition('#')[2]}")
    expect(heading(misplaced)).to_have_text("This link no longer works")

    tab = open_tab(link).signed_in()
    sections = tab.page.get_by_role("navigation", name="Sections").get_by_role("link")
    expect(sections).to_have_text(["Projects", "Sandboxes", "Usage", "Hosts"])
    expect(tab.go("hosts").rows()).to_contain_text("container")
    expect(tab.go("sandboxes").rows().filter(has_text=project.project_name)).to_contain_text("box")
    tab.go("projects").link(project.project_name).click()
    expect(tab.region("Quotas")).to_contain_text("Running sandboxes1 of")
    tab.rows().get_by_role("link").click()
    expect(tab.region("Details")).to_contain_text(box.session_id)
    tab.confirm("Stop")
    expect(tab.main.locator(".page-title")).to_contain_text("stopped")
    assert box.refresh().record["stoppedByOperator"]
    tab.go("usage").page.get_by_label("Project", exact=True).select_option(project.project_name)
    expect(tab.region("Totals")).to_contain_text("Starts 1")
    expect(tenant.go("activity").rows().filter(has_text="stop")).to_contain_text("admin")
