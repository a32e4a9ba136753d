"""Getting results out: archives of a directory, a clean run's outputs, and exclusions."""

import base64
import collections
import io
import json
import os
import tarfile

import pytest

from harness.clean_runs import clean_run, copy_of, request_run
from harness.container_image import digest

one_runtime = pytest.mark.one_runtime
SIZE = ["--vcpus", "1", "--memory", "256M"]

TREE = """mkdir -p app/src/build app/build app/.venv/bin; cd app; echo code >src/main.py
    touch src/main.pyc src/build/kept build/object; ln -s /bin/sh .venv/bin/python"""
EVERYTHING = {"src", "src/main.py", "src/main.pyc", "src/build", "src/build/kept", "build",
              "build/object", ".venv", ".venv/bin", ".venv/bin/python"}


def names_in(archive):
    with tarfile.open(fileobj=io.BytesIO(archive)) as opened:
        return {name.partition("/")[2] for name in opened.getnames()} - {""}


def outputs_of(lines):
    """Each output's bytes, and its last line."""
    own = [line for line in lines if line.get("stream") == "output"]
    return [(b"".join(base64.b64decode(line.get("data", "")) for line in own
                      if line["index"] == last["index"]), last)
            for last in own if last.get("end")]


def test_a_directory_comes_out_as_an_archive_and_goes_in_again(sandbox, cli, tmp_path):
    sandbox.sh(TREE)
    assert "Add --tar" in cli("cp", f"{sandbox.name}:app", tmp_path, status=1).stderr
    cli("cp", "--tar", f"{sandbox.name}:app/", tmp_path)
    assert os.listdir(tmp_path) == ["app.tar"]
    assert names_in((tmp_path / "app.tar").read_bytes()) == EVERYTHING
    cli("cp", "--tar", tmp_path / "app.tar", f"{sandbox.name}:copy")
    assert sandbox.sh("cat copy/app/src/main.py; readlink copy/app/.venv/bin/python") == (
        "code\n/bin/sh\n")


@one_runtime
def test_an_archive_that_is_not_whole_writes_no_file(sandbox, cli, tmp_path):
    sandbox.sh("mkdir d; seq 99999 >d/a; touch d/secret; chmod 600 d/secret", sudo=True)
    assert "unreadable" in cli("cp", "--tar", f"{sandbox.name}:d", tmp_path, status=1).stderr
    assert "No such file" in cli("cp", "--tar", f"{sandbox.name}:e", tmp_path, status=1).stderr
    assert os.listdir(tmp_path) == []


@one_runtime
@pytest.mark.parametrize("patterns, left_out", [
    ([".venv"], {".venv", ".venv/bin", ".venv/bin/python"}),
    (["*.pyc", "**/bin/**"], {"src/main.pyc", ".venv/bin", ".venv/bin/python"}),
    (["build/"], {"build", "build/object", "src/build", "src/build/kept"}),
    (["./build"], {"build", "build/object"}),
    (["build/kept", "/*/*/*/src/*.py"], {"src/build/kept", "src/main.py"}),
    (["app", "venv", "/app"], set()),
])
def test_a_pattern_means_the_same_in_every_copy(sandbox, cli, tmp_path_factory, patterns, left_out):
    flags = [word for pattern in patterns for word in ("--exclude", pattern)]
    local = tmp_path_factory.mktemp("local")
    sandbox.sh(TREE)
    snapshot = sandbox.snapshot(keep_running=True)["id"]
    for words in (["cp", f"{sandbox.name}:app"],
                  ["snapshot", "cp", f"{snapshot}:/home/sandbox/app"]):
        cli(*words, local / "out.tar", "--tar", *flags)
        assert names_in((local / "out.tar").read_bytes()) == EVERYTHING - left_out

    cli("cp", "--tar", f"{sandbox.name}:app", local)
    with tarfile.open(local / "app.tar") as archive:
        archive.extractall(local)
    flags = [flag.replace("/*/*/*/", f"{local}/app/") for flag in flags]
    cli("cp", local / "app", f"{sandbox.name}:again", *flags)
    arrived = sandbox.sh("cd again; find . -mindepth 1 | cut -c3-").split()
    assert set(arrived) == EVERYTHING - left_out


def test_an_excluded_path_comes_from_the_base_and_the_receipt_says_so(api, sandbox):
    sandbox.sh(f"{TREE}; echo trusted >.venv/mark")
    base = sandbox.snapshot(keep_running=True)
    sandbox.sh("cd app; echo rigged >.venv/mark; echo new >src/main.py; rm -r build")
    copy = copy_of(sandbox.snapshot(), "/home/sandbox/app")
    refusal = request_run(api, "true", snapshotId=base["id"], copyFrom=[copy])
    assert "may lead out" in refusal.message
    run = clean_run(api, "cd app; test -x .venv/bin/python && cat .venv/mark src/main.py; ls",
                    snapshotId=base["id"], copyFrom=[{**copy, "exclude": [".venv"]}])
    assert run.result.stdout == "trusted\nnew\nsrc\n"
    assert run.receipt["copies"][0]["exclude"] == [".venv"] and "hostReceived" not in run.receipt


def test_a_runs_outputs_come_back_and_the_receipt_has_the_hosts_digests(api):
    script = f"""{TREE}; head -c 300000 /dev/urandom >blob; sha256sum <blob; : >empty
                 printf '\\377' >&2; exit 3"""
    outputs = [{"path": "app/blob"}, {"path": "/home/sandbox/app", "exclude": ["blob", "empty"]},
               {"path": "absent"}, {"path": "app/empty"}]
    lines = request_run(api, script, outputs=outputs, digests=True,
                        outputEncoding="base64").ok().lines()
    (blob, _), (archive, _), (_, absent), (empty, _) = outputs_of(lines)
    stdout = b"".join(base64.b64decode(line["data"]) for line in lines
                      if line.get("stream") == "stdout")
    assert digest(blob) == f"sha256:{stdout.split()[0].decode()}"
    assert names_in(archive) == EVERYTHING and "No such file" in absent["error"]

    def facts(content):
        return {"digest": digest(content), "bytes": len(content)}

    receipt = json.loads(base64.b64decode(lines[-1]["receipt"]["payload"]))["predicate"]
    assert receipt["hostReceived"] == {
        "stdout": facts(stdout), "stderr": facts(b"\xff"), "truncated": False,
        "outputs": [{**outputs[0], "type": "file", **facts(blob)},
                    {**outputs[1], "type": "archive", **facts(archive)},
                    {**outputs[2], "digest": None}, {**outputs[3], "type": "file", **facts(empty)}]}


@one_runtime
def test_an_output_over_the_limit_is_cut_off_and_gets_no_digest(api):
    body = {"command": "truncate", "args": ["-s", "5G", "huge"], "digests": True,
            "outputs": [{"path": "huge"}], "resources": {"vcpus": 1, "memory": 256}}
    with api.stream("POST", "/v1/runs", body) as response:
        blocks = collections.deque(iter(lambda: response.read(1 << 20), b""), maxlen=2)
    output, last = map(json.loads, b"".join(blocks).splitlines()[-2:])
    receipt = json.loads(base64.b64decode(last["receipt"]["payload"]))["predicate"]
    assert "may hold 4" in output["error"]
    assert receipt["hostReceived"]["outputs"] == [{"path": "huge", "digest": None}]


@one_runtime
def test_the_command_line_writes_each_output_where_it_is_told(cli, tmp_path):
    cli("run", *SIZE, "--output", "app", "--output", "app/src/main.py:renamed",
        "--exclude", "*uild", "--digests", "--receipt", "receipt", "--", "sh", "-c", TREE,
        cwd=tmp_path)
    assert sorted(os.listdir(tmp_path)) == ["app.tar", "receipt", "renamed"]
    assert not any("build" in name for name in names_in((tmp_path / "app.tar").read_bytes()))
    statement = base64.b64decode(json.loads((tmp_path / "receipt").read_text())["payload"]).decode()
    for name in ("app.tar", "renamed"):
        assert digest((tmp_path / name).read_bytes()) in statement

    missing = cli("run", *SIZE, "--output", "absent:renamed", "--", "true", cwd=tmp_path,
                  status=125)
    assert "is missing" in missing.stderr and (tmp_path / "renamed").read_text() == "code\n"
    cli("run", *SIZE, "--timeout", "2s", "--output", "partial", "--", "sh", "-c",
        "echo half >partial; sleep 600", cwd=tmp_path, status=137)
    assert (tmp_path / "partial").read_text() == "half\n"


@one_runtime
@pytest.mark.parametrize("words, cause", [
    (["--output", "a/x", "--output", "b/x"], "one name"),
    (["--output", "x:no/such/folder"], "No such file"),
    (["--output", "x:-"], "needs a file"),
    (["--exclude", "x"], "applies to --copy-from"),
    (["--digests"], "add --receipt"),
    (["--output", "x", "--exclude", ""], "`exclude`"),
    (["--output", "x", "--start", "true"], "no --start"),
    ([word for n in range(33) for word in ("--output", str(n))], "`outputs`"),
])
def test_a_wrong_call_is_refused_before_the_run(cli, tmp_path, words, cause):
    done = cli("run", *SIZE, *words, "--", "echo", "ran", cwd=tmp_path, status=None)
    assert done.returncode in (2, 125)
    assert cause in done.stderr and not done.stdout and os.listdir(tmp_path) == []
