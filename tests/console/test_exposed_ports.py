"""A page that a sandbox serves, in the same browser as a console that is signed in."""

import contextlib
import http.server
import threading
from pathlib import Path

import pytest
from playwright.sync_api import expect

from harness.visits import route_of, visit

PAGE = "<!doctype html><h1>A tenant's page</h1><script src=visitor.js></script>"


@contextlib.contextmanager
def on_the_consoles_host(route):
    """Serves the exposed port at 127.0.0.1 too, as a tunnel or a reverse proxy might."""
    class Relay(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            reply = visit(route, self.path)
            self.send_response(reply.status)
            self.send_header("Content-Type", reply.headers.get("Content-Type", "text/plain"))
            self.end_headers()
            self.wfile.write(reply.body)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Relay) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


def shows_the_console(window):
    return window.locator("script[src='app.js']").count() > 0


@pytest.mark.parametrize("host_name", ["its own", "the console's"])
def test_it_can_neither_read_the_console_nor_act_through_it(open_tab, create, context, host_name):
    victim = create("victim", ports=[8080], privatePorts=[8080] if host_name == "its own" else [])
    victim.write("index.html", PAGE)
    victim.write("visitor.js", Path(__file__).with_name("visitor.js").read_text())
    victim.sh("httpd -p 8080")
    tab = open_tab().go("sandboxes/victim/ports")
    link = tab.rows().get_by_role("link")
    expect(link).to_have_attribute("rel", "noopener noreferrer")
    with context.expect_page() as opening:
        link.click()
    page = opening.value
    expect(page.get_by_role("heading")).to_have_text("A tenant's page")

    with on_the_consoles_host(route_of(victim, 8080)) as relayed:
        if host_name == "the console's":
            assert tab.origin.startswith("http://127.0.0.1:")
            page.goto(relayed)
        page.wait_for_load_state()
        token = tab.page.evaluate("sessionStorage.getItem('firsthand-token')")
        with context.expect_page() as opening:
            results = page.evaluate("(target) => tryEverything(target)", {
                "origin": tab.origin, "stop": f"{victim.session_path}/stop", "token": token})
    assert results.pop("storage") == '[{},{},""]'
    assert set(results.values()) == {"blocked"}, results

    popup = opening.value
    popup.wait_for_load_state()
    assert popup.url.startswith(tab.origin) and not shows_the_console(popup)
    assert page.evaluate("readPopup()") in ("blocked", "null")  # null once it is cut off from it
    assert shows_the_console(tab.page)
    assert not any(shows_the_console(frame) for frame in page.frames)
    assert victim.status() == "running"
    expect(tab.go("sandboxes").rows()).to_contain_text("running")
