"""A daemon with both consoles, and Chromium tabs that note whatever a page should never do."""

import contextlib
import re
import secrets
import shutil
import tempfile
from urllib.parse import urlsplit

from playwright.sync_api import expect, sync_playwright

from harness import Client, Daemon
from harness.places import is_cut_off
from harness.waiting import SLOWNESS

WIDE, NARROW = {"width": 1360, "height": 860}, {"width": 380, "height": 760}
OFFLINE = {"mode": "deny-all"}
WAIT_MS = 30_000 * SLOWNESS
QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
         "--disable-component-update", "--disable-sync"]
REPORT_VIOLATIONS = """addEventListener("securitypolicyviolation", (event) =>
    console.error(`Policy violation: ${event.violatedDirective} ${event.blockedURI}`))"""


@contextlib.contextmanager
def console_host():
    """The daemon's `admin` is a client of its admin listener."""
    token = secrets.token_hex(32)
    with tempfile.NamedTemporaryFile("w") as file:
        print(token, file=file, flush=True)
        flags = ["--admin-listen", "127.0.0.1:0", "--admin-token-file", file.name, "--spares", "0"]
        with Daemon("container", network=True, flags=flags) as daemon:
            url = re.search(r"the admin API is at (http://[\d.:]+)", daemon.log())[1]
            daemon.admin = Client(lambda: url, token)
            yield daemon


@contextlib.contextmanager
def chromium():
    assert is_cut_off(), "use tests/console/run, which makes a network namespace"
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "there is no chromium on PATH"
    expect.set_options(timeout=WAIT_MS)
    with sync_playwright() as playwright:
        with playwright.chromium.launch(executable_path=program, args=QUIET) as browser:
            yield browser


def link_for(client, **fields):
    return client.post("/v1/console/links", fields)["url"]


def admin_link(daemon):
    return daemon.admin.post("/operator/console/links", {})["url"]


class Tab:
    """`faults` gathers policy violations, exceptions, alerts and requests to other origins."""

    def __init__(self, context, url):
        self.context, self.page = context, context.new_page()
        self.origin = "http://" + urlsplit(url).netloc
        self.faults, self.requests = [], []
        self.page.set_default_timeout(WAIT_MS)
        self.page.add_init_script(REPORT_VIOLATIONS)
        self.page.on("console", self._note_message)
        self.page.on("pageerror", lambda error: self.faults.append(f"exception: {error.stack}"))
        self.page.on("dialog", lambda dialog: (self.faults.append("an alert"), dialog.dismiss()))
        self.page.on("request", self._note_request)
        self.page.goto(url)
        self.main = self.page.locator("main")

    def _note_message(self, message):
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            self.faults.append(message.text)

    def _note_request(self, request):
        self.requests.append(request)
        if not request.url.removeprefix("blob:").startswith(self.origin + "/"):
            self.faults.append(f"a request for {request.url}")

    def signed_in(self):
        expect(self.page.get_by_role("navigation", name="Sections")).to_be_visible()
        return self

    def go(self, place):
        """Returns once the screen has loaded its data."""
        self.page.evaluate("""(place) => new Promise((drawn) => {
            location.hash = `#/${place}`;
            setTimeout(() => requestAnimationFrame(drawn), 20);
        })""", place)
        expect(self.page.locator(".loading")).to_have_count(0)
        return self

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def link(self, name):
        return self.main.get_by_role("link", name=name, exact=True)

    def region(self, name):
        return self.page.get_by_role("region", name=name, exact=True)

    def guest_panel(self, name):
        return self.region(f"{name}, guest-reported")

    def rows(self):
        return self.main.locator("[data-row]")

    def confirm(self, action, name=None):
        """Presses a button, and then the one in its dialog."""
        self.button(action).click()
        dialog = self.page.get_by_role("dialog")
        if name:
            dialog.get_by_role("textbox").fill(name)
        dialog.get_by_role("button", name=action).click()

    def open_shell(self, sandbox):
        self.go(f"sandboxes/{sandbox}/terminal").button("Open a shell").click()
        screen = self.page.locator(".xterm-rows")
        expect(screen).to_contain_text("$")
        return screen

    def enter(self, line):
        self.page.keyboard.type(line)
        self.page.keyboard.press("Enter")

    def overflow(self):
        """By how many pixels the page is wider than its window."""
        return self.page.evaluate("""() => Math.max(0,
            document.documentElement.scrollWidth - document.documentElement.clientWidth)""")
