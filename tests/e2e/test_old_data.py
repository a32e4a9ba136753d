"""Data directories that earlier versions wrote still open whole. See tests/fixtures."""

import contextlib
import sqlite3

import pytest
from harness import Daemon, old_data
from harness.storage import sql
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


def test_settings_and_disks_of_schema_1_are_migrated(unstarted):
    old_data.unpack(schema_1.ARCHIVE, unstarted.data_dir)
    schema_1.assert_migrates(unstarted)


def test_a_migration_that_fails_changes_nothing(unstarted):
    def dump():
        with contextlib.closing(sqlite3.connect(unstarted.data_dir / "records.db")) as db:
            return list(db.iterdump())

    old_data.unpack(schema_1.ARCHIVE, unstarted.data_dir)
    schema_1.assert_failure_changes_nothing(unstarted, lambda text: sql(unstarted, text), dump)
