"""`audit scan` against a real PostgreSQL server."""

import base64
import json
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from audit.auditor import Auditor

PASSWORD = "not-to-be-printed"


@pytest.fixture(scope="module")
def port():
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda p: float(p.parent.name))
    user = "postgres" if os.geteuid() == 0 else None
    with socket.create_server(("127.0.0.1", 0)) as probe:
        free = probe.getsockname()[1]
    with tempfile.TemporaryDirectory(dir="/tmp") as home:
        def run(program, *words):
            subprocess.run([programs / program, "-D", "data", *words], cwd=home, user=user,
                           check=True)

        if user:
            shutil.chown(home, user)
        run("initdb", "--auth=trust", "--username=owner", "--no-sync")
        run("pg_ctl", "start", "-l", "log", "-o", f"-p {free} -h 127.0.0.1 -k {home} -F")
        try:
            yield free
        finally:
            run("pg_ctl", "stop", "-m", "immediate")


def url(port, database, user="owner"):
    return f"postgresql://{user}:{PASSWORD}@127.0.0.1:{port}/{database}"


def new_database(port, name, script):
    for database, text in [("postgres", f"CREATE DATABASE {name}"), (name, script)]:
        subprocess.run(["psql", "-qX", "-v", "ON_ERROR_STOP=1", url(port, database)], input=text,
                       text=True, check=True)


def test_marks_are_found_in_every_kind_of_column_and_table(port, tmp_path):
    audit = Auditor(tmp_path)
    m = audit.mark({
        "url": "s3://b/k", "size": 1048576, "sum": "ab" * 32, "doc": "", "blob": "", "part": "",
        "id": "123e4567-e89b-42d3-a456-426614174000", "time": "2030-01-02T03:04:05+02:00",
        "ratio": 0.5, "large": "", "dropped": "",
    })
    new_database(port, "kinds", f"""
        CREATE TABLE snapshots (url text, size bigint, sum bytea, doc jsonb, blob bytea, id uuid,
                                time timestamptz, ratio float8);
        INSERT INTO snapshots (url) SELECT md5(i::text) FROM generate_series(1, 20000) i;
        INSERT INTO snapshots VALUES ('{m["url"]}', {m["size"]}, '\\x{m["sum"]}',
            '{json.dumps({"a": [m["doc"]]})}', '{base64.b64encode(m["blob"].encode()).decode()}',
            '{m["id"]}', '{m["time"]}', {m["ratio"]});
        CREATE SCHEMA "Odd; --";
        CREATE TABLE "Odd; --".events (n int, part text) PARTITION BY RANGE (n);
        CREATE TABLE events_1 PARTITION OF "Odd; --".events DEFAULT;
        INSERT INTO events_1 VALUES (1, '{m["part"]}');
        SELECT lo_from_bytea(0, '{m["large"]}');
    """)
    columns = ["url", "size", "sum", "doc", "blob", "id", "time", "ratio"]
    assert audit.stored(url(port, "kinds")) == {
        **{column: f"snapshots.{column}" for column in columns},
        "part": '"Odd; --".events.part', "large": "pg_largeobject.data",
    }


def test_tables_and_rows_that_the_role_cannot_see_fail_the_scan(port, tmp_path):
    audit = Auditor(tmp_path)
    new_database(port, "guarded", f"""
        CREATE ROLE reader LOGIN;
        CREATE TABLE a_closed (v text);
        CREATE TABLE b_filtered (v text);
        CREATE TABLE c_open AS SELECT '{audit.mark({"v": ""})["v"]}' AS v;
        ALTER TABLE b_filtered ENABLE ROW LEVEL SECURITY;
        GRANT SELECT ON b_filtered, c_open TO reader;
    """)
    report = audit.scan("--state", url(port, "guarded", "reader"), status=1)
    assert [item["place"].split()[1] for item in report["unread"]] == ["a_closed", "b_filtered"]
    assert report["fields"][0]["stored_in"] == "c_open.v"
    assert PASSWORD not in json.dumps(report)


@pytest.mark.parametrize("database, hint", [("missing", "does not exist"), ("a?b", "not a valid")])
def test_a_failed_connection_names_the_cause_and_not_the_password(port, tmp_path, database, hint):
    audit = Auditor(tmp_path)
    audit.mark({"v": ""})
    said = audit("scan", "--marks", "marks", "--state", url(port, database), status=1).stderr
    assert hint in said and PASSWORD not in said
