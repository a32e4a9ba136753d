"""The command line says when a resume has cost a sandbox its files."""

import pytest

pytestmark = pytest.mark.one_runtime


@pytest.mark.parametrize("persistent", [False, True])
def test_a_resume_warns_only_if_files_were_discarded(cli, api, persistent):
    sandbox = api.create(persistent=persistent)
    sandbox.stop()
    resumed, already_running = (cli("exec", sandbox.name, "--", "true").stderr for _ in range(2))
    assert ("is not persistent" in resumed) == (not persistent)
    assert "is not persistent" not in already_running
