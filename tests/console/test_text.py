"""Markup and escape codes that a tenant or a guest chose stay text."""

from urllib.parse import quote

from playwright.sync_api import expect

from browsing import admin_link
from harness import wait_until

MARKUP = "<img src=x onerror=alert(1)><b id=planted>"
HOSTILE = MARKUP + "\x1b[31m\u202e\u200b\r"
SHOWN = MARKUP + r"\x1b[31m\u202e\u200b\r"


def check_shown(tab, where):
    expect(where).to_contain_text(SHOWN)
    expect(tab.page.locator("#planted, main img")).to_have_count(0)
    assert not set("\x1b\u202e\u200b\r") & set(tab.page.content())


def test_tags_commands_output_file_names_and_errors_stay_text(open_tab, create, project, host):
    box = create("box", tags={"note": HOSTILE, HOSTILE: "name"})
    box.run("sh", "-c", 'echo "$0"; echo "$0" >&2; touch "$0"; echo "a $1" >/dev/telemetry',
            HOSTILE, MARKUP)
    snapshot = box.snapshot(keep_running=True)["id"]
    tab = open_tab()
    check_shown(tab, tab.rows())
    check_shown(tab, tab.go("sandboxes/box").region("Details"))
    expect(tab.guest_panel("Telemetry")).to_contain_text(MARKUP)
    tab.go("sandboxes/box/commands")
    for where in (tab.rows(), tab.region("Command"), tab.main.locator(".stdout"),
                  tab.main.locator(".stderr")):
        check_shown(tab, where)
    tab.go(f"snapshots/{snapshot}").button("Compare").click()
    check_shown(tab, tab.guest_panel("Changed files"))

    wait_until(lambda: MARKUP in str(project.get("/v1/usage", tag="note")), "the meter")
    check_shown(tab, tab.go("usage?tag=note").rows().filter(has_text="planted"))
    # The daemon refuses such a name for an object, but an address can still have it.
    check_shown(tab, tab.go(f"sandboxes/{quote(HOSTILE)}").page.get_by_role("heading", level=1))
    expect(tab.page).to_have_title(f"{SHOWN} · Firsthand")

    admin = open_tab(admin_link(host)).signed_in()
    check_shown(admin, admin.go(f"projects/{project.project_name}").rows())
    check_shown(admin, admin.go(f"projects/{project.project_name}/box").region("Details"))


def test_an_address_cannot_steer_a_request_to_another_route(open_tab):
    tab = open_tab()
    expect(tab.go("sandboxes/a%3Fresume=true").main).to_contain_text("Not found")
    expect(tab.go("sandboxes/..").main).to_contain_text("No sandboxes yet")
    assert not [request.url for request in tab.requests if "?resume" in request.url]


def test_the_terminal_has_no_power_over_the_title_the_clipboard_or_links(open_tab, create, context):
    context.grant_permissions(["clipboard-read", "clipboard-write"])
    create("box").write("codes", "\x1b]0;taken\x07\x1b]52;c;dGFrZW4=\x07\x1b[21t\x1b[2J\x1b[H"
                        f"\x1b]8;;http://link.example/\x07click-here\x1b]8;;\x07 {MARKUP}\n")
    tab = open_tab()
    tab.page.evaluate("navigator.clipboard.writeText('mine')")
    screen = tab.open_shell("box")
    tab.enter("cat codes")
    expect(screen).to_contain_text(f"click-here {MARKUP}")
    expect(screen.locator("[class*=underline]")).to_have_count(0)  # as a link would be
    screen.click(position={"x": 20, "y": 8}, force=True)
    expect(tab.page.locator("#planted")).to_have_count(0)
    expect(tab.page).to_have_title("box · Firsthand")
    assert tab.page.evaluate("navigator.clipboard.readText()") == "mine"
    assert len(context.pages) == 1


def test_the_policy_refuses_inline_styles_and_markup_and_a_test_would_notice(open_tab):
    tab = open_tab()
    tab.page.evaluate("""() => {
        document.body.setAttribute("style", "color: red");
        try { document.body.innerHTML = "<b>"; } catch {}
    }""")
    for directive in ("style-src", "require-trusted-types-for"):
        wait_until(lambda: tab.page.title() and f"violation: {directive}" in str(tab.faults))
    tab.faults.clear()
