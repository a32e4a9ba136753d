"""The folders that can reach the database and the keys cannot copy hearsay into a buffer."""

import json
import re
import shlex
import subprocess

import pytest

from harness import BUILD, ROOT

# The headers of src/guest whose functions hand out a guest's bytes, or write them to any buffer.
RAW_HEADERS = ["hearsay_bytes.h", "command_log.h", "log_dir.h", "frame.h", "channel.h", "output.h"]


def build_steps():
    steps = json.loads((BUILD / "compile_commands.json").read_text())
    return [step for step in steps if step["file"].startswith("../src/")]


def raw_functions():
    text = "".join((ROOT / "src/guest" / name).read_text() for name in RAW_HEADERS)
    return set(re.findall(r"(?m)^\w[^(\n]*[ *](\w+)\(", text))


def raw_calls(objects):
    listing = subprocess.check_output(["nm", "--undefined-only", *objects], cwd=BUILD, text=True)
    return set(listing.split()) & raw_functions()


def compile_route(tmp_path, header, statement):
    """Compiles one statement as a route's would be. Returns the object, or the error."""
    step = next(step for step in build_steps() if "src/api/" in step["file"])
    flags = [word for word in shlex.split(step["command"])
             if word.startswith(("-I", "-isystem", "-D", "-std"))]
    source, output = tmp_path / "route.c", tmp_path / "route.o"
    source.write_text(f'#include "{header}"\nchar row[128];\n'
                      f"void route(struct hearsay *said) {{ {statement}; }}\n")
    result = subprocess.run(["cc", *flags, "-Werror", "-c", source, "-o", output],
                            cwd=step["directory"], capture_output=True, text=True)
    return result.stderr if result.returncode else output


def test_only_the_guest_folder_links_to_the_bytes_of_hearsay():
    others = [step["output"] for step in build_steps()
              if "src/guest/" not in step["file"] and (BUILD / step["output"]).exists()]
    assert any("src_api_vercel_shell" in name for name in others)
    assert raw_calls(others) == set()


@pytest.mark.parametrize("statement, error", [
    ("hearsay_to_response(row)", "incompatible"),
    ("hearsay_to_websocket(said, row)", "incompatible"),
    ("row[0] = *(char *)said->bytes.bytes", "struct hearsay"),
    ("hearsay_take(said, row, sizeof row)", "hearsay_take"),
])
def test_copying_hearsay_into_a_buffer_does_not_compile(tmp_path, statement, error):
    outcome = compile_route(tmp_path, "api/transfer.h", statement)
    assert isinstance(outcome, str) and error in outcome


@pytest.mark.parametrize("function, arguments", [
    ("hearsay_take", "said, row, sizeof row"),
    ("hearsay_for_log", "said, row"),
    ("hearsay_bytes", "said"),
])
def test_a_route_that_includes_the_private_header_is_found_out(tmp_path, function, arguments):
    route = compile_route(tmp_path, "guest/hearsay_bytes.h", f"{function}({arguments})")
    assert raw_calls([route]) == {function}
