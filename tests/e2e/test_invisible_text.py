"""Characters that hide or reorder text are escaped wherever a guest's or a tenant's text shows."""

import socket
import sys
import unicodedata
from urllib.parse import urlsplit

import pytest

pytestmark = pytest.mark.one_runtime

# Format characters that have a glyph, such as the Arabic number sign.
VISIBLE = {*range(0x600, 0x606), 0x6DD, 0x70F, 0x890, 0x891, 0x8E2, 0x110BD, 0x110CD}
INVISIBLE = [code for code in range(sys.maxunicode)
             if unicodedata.category(chr(code)) in ("Cf", "Zl", "Zp") and code not in VISIBLE]
ORDINARY = "é雪שלום❤\ufe0f"


def test_a_files_name_is_printed_with_its_invisible_characters_escaped(api, sandbox, cli):
    before = sandbox.snapshot(keep_running=True)
    sandbox.run("touch", ORDINARY, *(f"a{chr(code)}b" for code in INVISIBLE))
    printed = cli("snapshot", "diff", before["id"], sandbox.snapshot()["id"]).stdout
    added = {line.rpartition("/")[2] for line in printed.split("\n") if line.startswith("A /home")}
    escaped = {f"a\\U{code:08x}b" if code > 0xFFFF else f"a\\u{code:04x}b" for code in INVISIBLE}
    assert added == {ORDINARY, *escaped}


def test_a_guests_complaint_and_the_daemons_log_are_escaped(daemon, sandbox):
    refusal = sandbox.client.request("POST", f"{sandbox.session_path}/cmd", {"command": "a\u202eb"})
    assert "a\\u202eb" in refusal.message

    with socket.create_connection(("127.0.0.1", urlsplit(daemon.url).port)) as connection:
        connection.sendall(f"GET /a\u202eb HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer "
                           f"{sandbox.client.token}\r\n\r\n".encode())
        assert connection.recv(100).startswith(b"HTTP/1.1 4")
    assert r'path="/a\\u202eb"' in daemon.log()
