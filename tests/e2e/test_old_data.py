"""Data directories that earlier versions wrote still open whole. See tests/fixtures."""

import pytest
from harness import Daemon, old_data


@pytest.mark.one_runtime
@pytest.mark.parametrize("archive", old_data.ARCHIVES, ids=lambda path: path.name)
@pytest.mark.local_backends
def test_an_old_data_directory_opens_whole(runtime, archive):
    daemon = Daemon(runtime, local=True, busybox=False)
    old_data.unpack(archive, daemon.data_dir)
    with daemon:
        old_data.assert_whole(daemon)
