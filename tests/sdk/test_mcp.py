"""`firsthand mcp`, through the protocol's official clients."""

import os
import shutil

import pytest

from harness import BUILD, ROOT

pytestmark = pytest.mark.timeout(900)  # an emulated VM on a busy machine

ON_PATH = {"PATH": f"{BUILD}:{os.environ['PATH']}"}


def test_the_client_uses_every_tool_with_a_tags_token(node, debian_daemons, runtime):
    tokens = f"/operator/projects/{node.api.project_id}/tokens"
    token = debian_daemons(runtime).operator.post(tokens, {"tag": "agent:mcp"})["token"]
    node("mcp/every-tool.ts", env={**ON_PATH, "FIRSTHAND_TOKEN": token})


@pytest.mark.one_runtime
def test_the_newer_client_uses_every_tool_with_no_handshake(node):
    node("mcp/every-tool.ts", env={**ON_PATH, "TEST_MCP_VERSION": "2026-07-28"})


@pytest.mark.one_runtime
def test_the_example_runs_as_it_is(node, tmp_path):
    example = shutil.copytree(ROOT / "examples/frameworks/mcp", tmp_path / "example",
                              ignore=shutil.ignore_patterns("node_modules"))
    (example / "node_modules").symlink_to(ROOT / "tests/sdk/mcp/node_modules")
    assert node(example / "undo.ts", env=ON_PATH).stdout == "still here\n"
    assert node.api.sandboxes() == []
