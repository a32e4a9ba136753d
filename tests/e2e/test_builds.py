"""Dockerfile builds with no network. tests/dockerfiles compares their images with buildah's."""

import base64
import json
import os
import platform
import signal
import subprocess

import pytest

from harness import in_background, wait_until
from harness.builds import (
    BUILD_PATH, Link, Mode, Outcome, build, build_body, files_of, write_context,
)
from harness.container_image import directory, file, hard_link, symlink, tar
from harness.storage import assert_clean, assert_nothing_is_kept, sql
from harness.visits import route_of, visit

one_runtime = pytest.mark.one_runtime
ROOT = "FROM default\nUSER root\n"
SMALL_FLAGS = ["--vcpus", "1", "--memory", "256M"]


@pytest.fixture
def api(api, daemon):
    """A name that stayed in the shared project could hide an image of another test's.

    pytest does not look for parameters behind an overridden fixture, so `daemon` is asked for here.
    """
    yield api
    for image in api.all_pages("/v1/images", "images"):
        api.delete("/v1/image", name=image["name"])


def content_of(api, image, path):
    folder, _, name = path.rpartition("/")
    return files_of(api, image, folder or "/")[f"/{name}"][-1].decode()


def raw_disk(api, image):
    """All its blocks that hold anything, those of deleted files too."""
    return api.request("GET", f"/v2/sandboxes/snapshots/{image['snapshotId']}/export").ok().body


def encoded(**secrets):
    return {name: base64.b64encode(value).decode() for name, value in secrets.items()}


def follow_until(response, text):
    while text not in (line := response.readline()):
        assert line, f"the build ended without {text}"


def test_a_built_image_serves_with_its_own_user_directory_and_variables(api, cli, tmp_path):
    context = write_context(tmp_path, {"site/index.html": "hello", "Dockerfile": """
        FROM default AS maker
        COPY --chown=sandbox site site
        RUN echo ", built" >> site/index.html
        FROM default
        WORKDIR /srv/www
        COPY --from=maker /home/sandbox/site .
        ENV PORT=8080
        HEALTHCHECK CMD wget -qO- localhost:$PORT
        SHELL ["/bin/sh", "-euc"]
        CMD exec httpd -f -p $PORT
    """})
    built = cli("image", "build", "web:1", context, *SMALL_FLAGS)
    assert "[line 4] RUN echo" in built.stderr and "web:1" in built.stdout
    sandbox = api.create(image="web:1", ports=[8080])
    assert visit(route_of(sandbox, 8080)).body == b"hello, built\n"
    assert sandbox.sh("id -un; pwd; stat -c %U . index.html").split() == [
        "sandbox", "/srv/www", "sandbox", "sandbox"]
    assert sandbox.record["start"] == ["/bin/sh", "-euc", "exec httpd -f -p $PORT"]
    assert [one["name"] for one in api.sandboxes() if one.get("sealed")] == []


@one_runtime
def test_a_step_runs_again_only_if_what_it_depends_on_has_changed(cli, tmp_path):
    dockerfile = ROOT + ("COPY lock /\nRUN cat /proc/sys/kernel/random/uuid\nARG FLAVOUR\n"
                         "RUN true\nCOPY src /src\n")
    write_context(tmp_path, {"Dockerfile": dockerfile, "lock": tmp_path.name, "src/a": "a"})

    def cached(*flags):
        lines = cli("image", "build", "app", tmp_path, *SMALL_FLAGS, *flags).stderr.splitlines()
        return [int(step[6]) for step, after in zip(lines, lines[1:]) if after == "  cached"]

    assert cached() == []
    os.utime(tmp_path / "lock", (1, 1))
    write_context(tmp_path, {"unused": "x", "Dockerfile": dockerfile + "LABEL new=1\nCMD other\n"})
    assert cached("--build-arg", "HTTP_PROXY=http://proxy.test") == [3, 4, 6, 7]
    for change in ({"src/a": "b"}, {"src/a": Mode(0o755, "b")}, {"src/empty": Mode(0o755)},
                   {"src/link": Link("a")}):
        write_context(tmp_path, change)
        assert cached() == [3, 4, 6], change
    assert cached("--build-arg", "FLAVOUR=other") == [3, 4]
    assert cached("--no-cache") == []


@one_runtime
def test_a_failed_step_names_its_line_and_is_not_cached(new_project):
    api = new_project()
    dockerfile = ROOT + "RUN touch /done\n\nRUN echo out; echo err >&2; exit 3\n"
    for expected_hits in (0, 1):
        outcome = build(api, dockerfile)
        assert outcome.error == {"code": "build_failed", "message": "line 5: RUN: it exited with 3"}
        assert sorted(outcome.output.split()) == ["err", "out"]
        assert len(outcome.of_stream("cached")) == expected_hits
    assert api.get("/v1/images")["images"] == api.sandboxes() == api.snapshots() == []
    assert "image.build" in {entry["action"] for entry in api.get("/v1/activity")["activity"]}


@one_runtime
@pytest.mark.parametrize("text, message", [
    ("FROM default\nCOPPY a b", "line 2: COPPY is no instruction"),
    ("RUN true", "line 1: RUN comes before any FROM"),
    ("# only a comment", "has no FROM"),
    ("# syntax=example.test/other\nFROM default", "line 1: the syntax example.test/other is not"),
    ("FROM default\nRUN --mount=type=ssh true", "line 2: RUN: --mount=type=ssh is not supported"),
    ("FROM default\nRUN --network=host true", "line 2: RUN: --network=host is not supported"),
    ("FROM default\nRUN --security=insecure true", "line 2: RUN: --security=insecure is not"),
    ("FROM default\n\nCOPY --parents a/b /", "line 3: COPY: --parents is not supported"),
    ("FROM default\nRUN <<EOF\ntrue\nEOF ", "line 2: RUN: the here-document does not end"),
    ("FROM default\rRUN true\r", "lines end with CR alone"),
    ("FROM default\nONBUILD FROM a", "line 2: ONBUILD: FROM cannot follow it"),
    ("FROM default\n" + "ENV A=1\n" * 2048, "line 2049: a Dockerfile may have 2048 instructions"),
], ids=lambda value: value[-24:])
def test_what_no_build_could_honour_is_refused_before_anything_runs(api, text, message):
    outcome = build(api, text)
    assert outcome.status == 400 and message in outcome.error["message"]


@one_runtime
@pytest.mark.parametrize("text, message", [
    ("COPY missing /", "COPY: the context has no missing"),
    ("COPY ../a /", "COPY: ../a lies outside the context"),
    ("COPY --chmod=u+x a /", "COPY: the mode u+x is not supported"),
    ("COPY --chown=stranger a /", "stranger"),
    ("COPY --from=later a /\nFROM default AS later\nCOPY --from=0 a /", "later is no stage before"),
    ("COPY --from=default /gone /", "COPY: from default: the sandbox reports: it has no /gone"),
    ("ADD https://example.test/app.git#main /", "ADD: a git repository is not supported"),
    ("RUN --mount=type=secret,id=key,required true", 'RUN: it needs the secret "key"'),
    ("RUN --mount=type=cache,target=/c,from=x true", "from is not supported in --mount=type=cache"),
    ('RUN ["no-such-program"]', "no-such-program"),
    ('ENV A="${B:?must be given}"', "ENV: B: must be given"),
    ("ENV A=1 B", 'ENV: "B" must be NAME=VALUE'),
    ("EXPOSE 80:80", 'EXPOSE: "80:80" is no port'),
    ("SHELL bash -c", "SHELL: it takes a list in JSON"),
    ("FROM --platform=linux/s390x default", "FROM: --platform=linux/s390x is not supported"),
], ids=lambda value: value[:24])
def test_a_step_that_cannot_be_taken_is_refused_by_its_line(api, text, message):
    error = build(api, "FROM default\n" + text, {"a": "a"}).error["message"]
    assert error.startswith("line 2: ") and message in error


@one_runtime
def test_variables_cannot_grow_without_limit_and_a_user_must_exist(api):
    doubling = "FROM default\nENV A=x\n" + "ENV A=$A$A\n" * 40
    assert "Linux allows" in build(api, doubling).error["message"]
    assert "stranger" in build(api, "FROM default\nUSER stranger\nRUN true").error["message"]


@one_runtime
@pytest.mark.parametrize("entries, message", [
    ([{"path": "../a", "type": "file"}], "must be relative"),
    ([{"path": "/a", "type": "file"}], "must be relative"),
    ([{"path": "a", "type": "device"}], "must be a file"),
    ([{"path": "a", "type": "file", "size": 9}], "ends in the middle"),
    ([{"path": "a", "type": "file"}] * 2, "is there twice"),
    ([{"path": "a", "type": "symlink", "target": "/"}, {"path": "a/b", "type": "file"}],
     "no directory above"),
    ([{"path": "a", "type": "file", "digest": "mine"}], "digest"),
])
def test_a_malformed_context_is_refused(api, entries, message):
    body = build_body("FROM default") + "".join(json.dumps(one) + "\n" for one in entries).encode()
    outcome = Outcome(api.request("POST", BUILD_PATH, data=body))
    assert outcome.status == 400 and message in outcome.error["message"]


@one_runtime
def test_a_link_in_the_context_never_reaches_a_file_outside_it(cli, tmp_path):
    context = write_context(tmp_path / "context", {
        "up": Link("../outside"), "absolute": Link(str(tmp_path / "outside")),
        "loop": Link("loop")})
    (tmp_path / "outside").write_text("the client's own")
    for name in ("up", "absolute", "loop"):
        refused = cli("image", "build", "x", context, "-f", "-", status=1,
                      input=f"FROM default\nCOPY {name} /")
        assert f"the context has no {name}" in refused.stderr


@one_runtime
@pytest.mark.parametrize("entry, message", [
    (file("../../escaped"), '..'), (symlink("out", "../../../etc"), "leads out"),
    (hard_link("twin", "../etc/passwd"), "hard link")])
def test_an_archive_that_leads_out_is_refused(api, entry, message):
    outcome = build(api, "FROM default\nADD bad.tar /here/", {"bad.tar": tar(entry)})
    assert message in outcome.error["message"]


def test_a_copy_between_stages_keeps_links_and_attributes(api):
    long_name = "n" * 150
    note = b"an=attribute\n\0of a file"
    archive = tar(directory("d"), file(f"d/{long_name}", b"x", {"user.note": note}, uid=7),
                  hard_link("d/twin", f"d/{long_name}"), file("d/far", uid=100_000))
    image = build(api, "FROM scratch AS files\nADD a.tar /\n" + ROOT + "COPY --from=files /d /d\n",
                  {"a.tar": archive}, diskSize=64 << 20).image
    sandbox = api.create(image=image["name"])
    assert sandbox.sh("stat -c '%h %u' /d/twin") == "2 7\n"
    assert int(sandbox.sh("stat -c %u /d/far")) > 1000
    assert note in raw_disk(api, image)


@one_runtime
def test_a_secret_reaches_its_step_and_nothing_that_is_kept(daemon, api, cli, tmp_path):
    value = b"only-for-one-step-" + os.urandom(8).hex().encode()
    dockerfile = ROOT + f"""RUN mkdir /etc/app && echo own > /etc/app/key # {tmp_path.name}
        RUN --mount=type=secret,id=key --mount=type=secret,id=key,target=/etc/app/key \\
            --mount=type=secret,id=key,env=KEY cat /run/secrets/key /etc/app/key | wc -c; \\
            echo ${{#KEY}}; stat -Lfc %T /run/secrets/key /etc/app/key; true
    """
    outcome = build(api, dockerfile, secrets=encoded(key=value))
    assert outcome.output.split() == [str(2 * len(value)), str(len(value)), "tmpfs", "tmpfs"]
    assert content_of(api, outcome.image, "/etc/app/key") == "own\n"
    assert value not in raw_disk(api, outcome.image)
    assert build(api, dockerfile, secrets=encoded(key=b"another")).cached == [3, 4]
    assert build(api, dockerfile).cached == [3]
    assert value.decode() not in json.dumps(outcome.lines) + daemon.log()


@one_runtime
def test_a_cache_mount_outlasts_builds_and_a_busy_one_holds_up_only_a_locked_step(new_project):
    api = new_project()
    counting = ROOT + "RUN --mount=type=cache,target=/cache{} echo run >>/cache/runs; cat /cache/*"
    for runs in (1, 2):
        outcome = build(api, counting.format(""), noCache=True)
        assert outcome.output.split() == ["run"] * runs
    assert "/runs" not in files_of(api, outcome.image, "/cache")
    [drive] = api.get("/v1/drives")["drives"]
    holder = api.create(mounts={"/held": {"drive": drive["name"], "mode": "read-write"}})
    beside = build(api, counting.format(" --mount=type=cache,target=/free"))
    assert beside.output.split() == ["run"]
    assert [note["data"].split()[3] for note in beside.of_stream("note")] == ["/cache"]
    locked = build_body(counting.format(",sharing=locked"))
    with api.stream("POST", BUILD_PATH, data=locked) as reply:
        follow_until(reply, b"RUN")
        holder.delete()
        assert reply.read().count(b"run\\n") == 3


def test_a_step_keeps_what_it_leaves_in_run_but_not_its_name_files_or_daemons(api):
    image = build(api, ROOT + """VOLUME /v
        RUN mkdir /run/app && chown 5 /run/app && truncate -s 300M /run/large; sleep 600 &
        RUN echo edited | tee -a /etc/hosts > /etc/resolv.conf && rm /etc/machine-id
        RUN test -s /run/large && rm /run/large && ! grep edited /etc/hosts /etc/resolv.conf
    """).image
    assert set(files_of(api, image, "/run")) == {"/", "/app", "/firsthand"}
    assert api.create(image=image["name"]).sh("stat -c %u /run/app /v").split() == ["5", "0"]


@one_runtime
def test_forms_that_buildkit_takes_mean_what_they_mean_there(api):
    outcome = build(api, f"""FROM --platform=linux/{platform.machine()} default AS first
USER root
RUN mkdir /d /e && touch /d/a && ln /d/a /e/a && ln -s nowhere /d/broken
FROM first
ENV VERSION=1
ARG VERSION=2
COPY .npmrc* ./
COPY --from=first /optional* ./
COPY --from=first /d/b* /d /e /out/
EXPOSE 10000-20000/udp
RUN << EOF
echo $VERSION $(ls /out)
EOF
RUN <<EOF # a comment
echo second
EOF
RUN echo $(( (1+(1)) << 3 ))
""", buildArgs={"VERSION": "3"})
    assert outcome.output.split() == ["3", "a", "broken", "second", "16"]
    config = outcome.image["config"]
    assert (config["env"]["VERSION"], config["ports"]) == ("1", ["10000-20000/udp"])


@one_runtime
def test_a_key_tells_a_source_from_a_file_within_one_and_one_policy_from_another(
        cli, api, tmp_path):
    def add(sources, archive_at):
        folder = write_context(tmp_path / str(len(sources)),
                               {"conf/a": "", archive_at: tar(file("in"))})
        image = cli.json("image", "build", "added", folder, "-f", "-", *SMALL_FLAGS,
                         input=f"FROM default\nADD {sources} /d/")
        return set(files_of(api, image, "/d")) - {"/", "/a"}

    assert add("conf vendor.tar", "vendor.tar") == {"/in"}
    assert add("conf", "conf/vendor.tar") == {"/vendor.tar"}
    dockerfile = f"FROM default\nRUN echo {tmp_path.name}"
    assert build(api, dockerfile).cached == []
    assert build(api, dockerfile, networkPolicy={"mode": "deny-all"}).cached == []


@one_runtime
def test_mounts_may_lie_within_each_other(new_project):
    api = new_project()
    dockerfile = ROOT + """WORKDIR /src
        RUN --mount=target=.,rw --mount=type=cache,target=/src/target \\
            --mount=type=cache,target=/m2 --mount=type=secret,id=s,target=/m2/settings \\
            cat given /m2/settings >> target/log; cat target/log; test -e last"""
    assert build(api, dockerfile, {"given": "a"}, secrets=encoded(s=b"1")).output == "a1"
    outcome = build(api, dockerfile, {"given": "b", "last": ""}, secrets=encoded(s=b"2"))
    assert outcome.output == "a1b2" and set(files_of(api, outcome.image, "/src")) == {"/"}


@one_runtime
def test_a_prune_beside_a_build_is_no_damage(new_project):
    api = new_project()
    dockerfile = "FROM default AS a\nRUN touch a\nFROM default\nCOPY --from=a /tmp /tmp\n"
    waiting = "RUN echo began; sleep 1\nCOPY --from=a /home /tmp"
    with api.stream("POST", BUILD_PATH, data=build_body(dockerfile + waiting)) as reply:
        follow_until(reply, b'"stdout"')
        api.delete("/v1/images/cache")
        assert b"snapshot_damaged" not in reply.read()


@one_runtime
def test_builds_that_start_together_take_a_shared_step_once(new_project):
    api = new_project()
    dockerfile = ROOT + "RUN sleep 1; cat /proc/sys/kernel/random/uuid > /id"
    running = [in_background(build, api, dockerfile, name=f"image-{n}") for n in range(4)]
    assert len({one.result().image["snapshotId"] for one in running}) == 1


@one_runtime
def test_a_build_ends_when_it_is_cancelled_or_out_of_time_or_loses_its_sandbox(
        daemon, new_project, tmp_path):
    api = new_project()
    slow = ROOT + "RUN echo began; sleep 600"
    write_context(tmp_path, {"Dockerfile": slow})
    with daemon.cli_for(api).start("image", "build", "slow", tmp_path, *SMALL_FLAGS,
                                   stderr=subprocess.PIPE) as client:
        follow_until(client.stderr, b"began\n")
        client.send_signal(signal.SIGINT)
    wait_until(lambda: not api.sandboxes() and not api.get("/v1/project")["usage"]["builds"])

    assert build(api, slow, timeout=500).error["code"] == "timeout"
    with api.stream("POST", BUILD_PATH, data=build_body(slow)) as reply:
        follow_until(reply, b'"stdout"')
        assert api.get("/v1/builds")["builds"][0]["status"] == "building"
        [step] = api.sandboxes()
        reaching = api.request("POST", f"/v2/sandboxes/sessions/{step['currentSessionId']}/cmd",
                               {"command": "true"})
        assert reaching.code == "sandbox_sealed"
        api.delete(f"/v2/sandboxes/{step['name']}")
        assert b"its sandbox was stopped" in reply.read()
    assert api.get("/v1/images")["images"] == []
    assert api.get("/v1/project")["usage"]["storedBytes"] == 0
    assert [one["status"] for one in api.get("/v1/builds")["builds"]] == ["failed"] * 3


@one_runtime
def test_builds_count_against_the_projects_quotas(daemon, new_project):
    api = new_project(None, "--builds", "1", "--build-size", "1M", "--sandboxes", "1",
                      "--images", "1")
    with api.stream("POST", BUILD_PATH, data=build_body(ROOT + "RUN echo; sleep 600")) as reply:
        follow_until(reply, b'"stdout"')
        assert "running builds" in build(api, "FROM default").error["message"]
    wait_until(lambda: api.get("/v1/project")["usage"]["builds"] == 0)
    too_large = build(api, "FROM default", {"large": bytes(2 << 20)})
    assert too_large.status == 429 and "files" in too_large.error["message"]
    occupant = api.create()
    assert build(api, ROOT + "RUN true").error["code"] == "quota_exceeded"
    occupant.delete()
    assert build(api, ROOT + "RUN true").image
    second = build(api, ROOT + "RUN true", name="second")
    assert second.status == 429 and "own images" in second.error["message"]
    usage = api.get("/v1/project")["usage"]
    assert (usage["builds"], usage["buildBytes"], usage["images"]) == (0, 0, 1)


@one_runtime
def test_one_projects_cache_never_serves_another(new_project):
    dockerfile = ROOT + "COPY same /\nRUN cat /proc/sys/kernel/random/uuid | tee /id"
    first, second = (build(new_project(), dockerfile, {"same": "same"}) for _ in range(2))
    assert first.cached == second.cached == [] and first.output != second.output


@one_runtime
@pytest.mark.local_backends
def test_a_crash_or_a_shutdown_keeps_the_finished_steps_and_nothing_else(new_daemon):
    daemon = new_daemon()
    api = daemon.api
    for end in (daemon.kill, daemon.stop):
        body = build_body(ROOT + "RUN touch /kept\nRUN echo; sleep 600")
        with api.stream("POST", BUILD_PATH, data=body) as reply:
            follow_until(reply, b'"stdout"')
            end()
        daemon.start()
        wait_until(lambda: api.sandboxes() == [])
    assert build(api, ROOT + "RUN touch /kept").cached == [3]
    assert sql(daemon, "SELECT COUNT(*) FROM snapshots WHERE status = 'created'") == [(1,)]
    assert_clean(daemon)
    api.delete("/v1/image", name="built")
    api.delete("/v1/images/cache")
    assert_nothing_is_kept(daemon, api)


@one_runtime
def test_files_are_read_as_people_save_them_or_refused_by_their_line(cli, api, tmp_path):
    files = {"Dockerfile": "\ufeffFROM default\r\nCOPY . /all/\r\n", "kept": "", ".env": "secret",
             "logs/a.log": "", ".dockerignore": "\ufeff.env \r\n**.log\rDockerfile\r\n.docker*"}
    os.mkfifo(write_context(tmp_path, files) / "pipe")
    built = cli("image", "build", "saved", tmp_path, *SMALL_FLAGS, "--json")
    assert "pipe is left out" in built.stderr
    assert set(files_of(api, json.loads(built.stdout), "/all")) == {"/", "/kept", "/logs"}

    write_context(tmp_path, {".dockerignore": ".env\r\n".encode("utf-16")})
    again = "image", "build", "saved", tmp_path
    assert ".dockerignore: line 1 is not UTF-8" in cli(*again, status=1).stderr
    write_context(tmp_path, {"Dockerfile": "FROM default\n# café\n".encode("latin-1")})
    assert "Dockerfile: line 2 is not UTF-8" in cli(*again, status=1).stderr
