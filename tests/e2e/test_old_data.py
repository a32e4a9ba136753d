"""Data directories that earlier versions wrote still open whole. See tests/fixtures."""

import contextlib
import json
import os
import sqlite3

import pytest
from harness import Api, Daemon, old_data
from harness.builds import build
from harness.events import events
from harness.small_internet import Namespace
from harness.storage import sql
from harness.usage import added_up, report
from release import schema_1

pytestmark = [pytest.mark.one_runtime, pytest.mark.local_backends]


@pytest.fixture
def unstarted(runtime):
    with contextlib.closing(Daemon(runtime, local=True, busybox=False)) as daemon:
        yield daemon


@pytest.mark.parametrize("archive", old_data.ARCHIVES, ids=lambda path: path.name)
def test_an_old_data_directory_opens_whole(unstarted, archive):
    old_data.unpack(archive, unstarted.data_dir)
    schema_1.rewind(unstarted)
    old_data.assert_whole(unstarted.start())


@pytest.mark.skipif(os.geteuid() != 0, reason="a sandbox's network needs root")
@pytest.mark.parametrize("archive", old_data.ARCHIVES[1:], ids=lambda path: path.name)
def test_old_drives_images_secrets_scopes_events_and_usage_open_whole(runtime, archive, request):
    apart = Namespace()
    request.addfinalizer(lambda: os.close(apart.fd))
    with contextlib.closing(Daemon(runtime, local=True, busybox=False, network=True,
                                   prefix=apart.prefix, by_socket=True)) as daemon:
        old_data.unpack(archive, daemon.data_dir)
        schema_1.rewind(daemon)
        expected = json.loads((daemon.data_dir / "expected.json").read_text())["extras"]
        api = Api(daemon.start().operator.locate, expected["project"])
        assert events(api) == expected["events"]
        assert added_up(report(api)) == expected["usage"]
        scoped = Api(api.locate, {**expected["project"], "token": expected["scopedToken"]})
        assert [row["name"] for row in scoped.sandboxes()] == ["writer"]
        assert api.sandbox("writer").resume().read("/data/file") == b"on a drive"

        # A start unseals the secrets that its policy names.
        sandbox = api.create(image=expected["image"]["name"],
                             networkPolicy={"mode": "allow-all", "secrets": ["KEY"]})
        assert sandbox.read("/file") == b"in an image"
        assert build(api, expected["dockerfile"], {"file": "in an image"}).cached == [2]


def test_settings_and_disks_of_schema_1_are_migrated(unstarted):
    old_data.unpack(schema_1.ARCHIVE, unstarted.data_dir)
    schema_1.assert_migrates(unstarted)


def test_a_migration_that_fails_changes_nothing(unstarted):
    def dump():
        with contextlib.closing(sqlite3.connect(unstarted.data_dir / "records.db")) as db:
            return list(db.iterdump())

    old_data.unpack(schema_1.ARCHIVE, unstarted.data_dir)
    schema_1.assert_failure_changes_nothing(unstarted, lambda text: sql(unstarted, text), dump)
