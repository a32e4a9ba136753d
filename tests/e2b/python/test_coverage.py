from fnmatch import fnmatchcase

from support import called, public_methods

TEMPLATES = "../test_templates.py is about templates and snapshots"
NOT_DRIVEN = {
    "SandboxBase.get_mcp_url": "unsupported: there is no MCP gateway",
    "Sandbox.get_mcp_token": "unsupported: there is no MCP gateway",
    "Template*": TEMPLATES,
    "SnapshotPaginator.*": TEMPLATES,
    "Sandbox.*_snapshot*": TEMPLATES,
}


def test_every_public_method_was_driven_or_has_a_reason():
    assert called <= public_methods()
    left = public_methods() - called
    assert sorted(
        name for name in left if not any(fnmatchcase(name, pattern) for pattern in NOT_DRIVEN)
    ) == []
    assert [
        pattern for pattern in NOT_DRIVEN if not any(fnmatchcase(name, pattern) for name in left)
    ] == []
