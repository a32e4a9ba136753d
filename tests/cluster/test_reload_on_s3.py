"""A reload on PostgreSQL and S3."""

import os

import pytest


def test_credentials_that_only_root_can_read_are_tried_before_a_reload(cluster, tmp_path):
    def write_credentials(secret):
        path.write_text(f"[default]\naws_access_key_id = {os.environ['AWS_ACCESS_KEY_ID']}\n"
                        f"aws_secret_access_key = {secret}\n")
        path.chmod(0o600)

    path, secret = tmp_path / "credentials", os.environ["AWS_SECRET_ACCESS_KEY"]
    write_credentials(secret)
    host = cluster.add_host(env={"AWS_SHARED_CREDENTIALS_FILE": str(path), "AWS_ACCESS_KEY_ID": "",
                                 "AWS_SECRET_ACCESS_KEY": ""})
    sandbox = host.api.create()
    sandbox.sh("echo before >file")

    write_credentials("wrong")
    with pytest.raises(AssertionError, match="the reload is refused.*checking the bucket"):
        host.reload()
    sandbox.snapshot(keep_running=True)

    write_credentials(secret)
    host.reload()
    sandbox.sh("echo after >>file")
    assert host.api.restore(sandbox.snapshot()["id"]).read("file") == b"before\nafter\n"
