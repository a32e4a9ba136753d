"""E2B's templates, where its own clients cannot show the behaviour. tests/e2b drives those."""

import json
import os
import re
import time

import pytest

from harness import Daemon, tar_gz, wait_until
from harness.builds import build as build_dockerfile
from harness.e2b import Rest
from harness.e2b_builds import TemplateBuild, put, step
from harness.memory import MIB, memory_growing_less_than
from harness.wall_clock import DAY, HOUR, WallClock

pytestmark = pytest.mark.one_runtime

STALL = step("RUN", "echo begun; sleep 600")


def copy(name, source="a", target="/copied"):
    return step("COPY", source, target, filesHash=name)


def test_a_template_is_an_image_and_no_text_in_a_step_becomes_another(api, rest):
    text = 'x\nUSER root\nRUN touch /owned "\'$(touch /tmp/owned)`id`'
    built = TemplateBuild(rest, "texts:v1").run(
        step("ENV", "A", "1", "TEXT", text), step("ENV", "B", "${A}2"), step("WORKDIR", "/w\nx"),
        step("RUN", 'printf %s "$B $TEXT" >seen'), startCmd="echo $B >/tmp/started",
        readyCmd="[ -s /tmp/started ]")
    assert built.status == "ready", built.reason
    box = rest.create(templateID=f"texts:{built.id}")
    assert box.sh("cat seen") == "12 " + text
    assert box.sh("echo $USER $B; cat /tmp/started; ls /tmp") == "user\n12\nstarted\n"
    config = api.get("/v1/image", name="texts:v1")["image"]["config"]
    assert (config["workdir"], config["buildId"], config["memoryMB"]) == ("/w\nx", built.id, 256)
    assert built.start().status == 409


def test_the_list_of_builds_has_every_kind_and_e2bs_lists_only_their_own(new_project):
    api, other = new_project(), new_project()
    rest, template = Rest(api), TemplateBuild(Rest(api), "shared:v1")
    assert build_dockerfile(api, "FROM default", name="shared:v2").image
    assert build_dockerfile(api, "FROM default\nCOPY none /", name="broken:latest").error
    listed = api.all_pages("/v1/builds", "builds", limit=2, sortOrder="asc")
    assert [(one["kind"], one["name"], one["images"], one["status"]) for one in listed] == [
        ("template", "shared", ["shared:v1"], "waiting"),
        ("dockerfile", "shared", ["shared:v2"], "ready"),
        ("dockerfile", "broken", ["broken"], "failed")]
    assert other.get("/v1/builds")["builds"] == []

    templates = rest.request("GET", "/templates").json()
    counts = {one["templateID"]: one["buildCount"] for one in templates}
    assert counts["shared"] == 1 and "broken" not in counts
    shown = rest.request("GET", "/templates/shared/builds").json()
    assert [one["buildID"] for one in shown] == [template.id]
    assert rest.request("GET", f"/templates/shared/builds/{listed[1]['id']}/status").status == 404
    rest.request("DELETE", "/templates/shared").ok()
    assert api.get("/v1/builds", sortOrder="asc")["builds"] == listed[1:]


def test_a_hash_is_only_a_name_and_the_cache_goes_by_the_bytes(rest):
    def build_with(name, archive):
        build = TemplateBuild(rest, "hashed")
        build.upload(name, archive).ok()
        return build.run(copy(name), step("RUN", "cat /copied")).messages

    first = tar_gz({"a": "first"})
    assert "[stdout] first" in build_with("one", first)
    assert "[stdout] second" in build_with("one", tar_gz({"a": "second"}))
    assert build_with("other", first).count("CACHED") == 3


@pytest.mark.parametrize("wrong, words", [
    (step("ADD", "a"), "`type` must be"), (step("RUN"), "RUN takes 1 to 2"),
    (step("RUN", 1), "list of strings"), (step("ENV", "A"), "a value after each name"),
    (step("USER", "a\nroot:x:0"), "a user is"), (copy("../x"), "hash of a copy"),
    (copy("unsent"), "not been uploaded"),
    (step("COPY", "a", "b", "", "rwx", filesHash="x"), "mode"),
])
def test_a_malformed_step_is_refused_by_its_number_and_the_build_still_waits(rest, wrong, words):
    build = TemplateBuild(rest, "malformed")
    answer = build.start(step("RUN", "true"), wrong)
    assert answer.status == 400 and re.match(f"step 2: .*{words}", answer.json()["message"])
    assert not build.poll() and build.status == "waiting"


def test_another_projects_ids_and_hashes_get_what_unknown_ones_get(daemon, rest):
    build = TemplateBuild(rest, "private")
    build.upload("private", tar_gz({"a": "mine"})).ok()
    snapshot = rest.create().call("POST", "/snapshots", {"name": "private", "memory": False})
    assert snapshot.json() == {"snapshotID": "private:default", "names": ["private:default"]}
    stranger = Rest(daemon.new_project())
    calls = [("GET", build.path + "/status", None), ("POST", "/v2" + build.path, {}),
             ("GET", "/templates/private/files/private", None),
             *[("GET", path, None) for path in ("/v2/templates/private", "/templates/private/tags",
                                                "/templates/private/builds",
                                                "/templates/aliases/private")],
             ("POST", "/templates/tags", {"target": "private", "tags": ["a"]}),
             ("DELETE", "/templates/tags", {"name": "private", "tags": ["a"]}),
             ("POST", "/v2/sandboxes", {"templateID": "private"}),
             ("DELETE", "/templates/private", None)]
    foreign = [stranger.request(*call) for call in calls]
    assert {stranger.request("GET", path).body for path in ("/templates", "/snapshots")} == {b"[]"}
    own = TemplateBuild(stranger, "other")
    assert build.offer("private")["present"] and not own.offer("private")["present"]
    assert own.start(copy("private")).status == 400

    assert rest.request("DELETE", "/templates/private").status == 204
    for call, answer in zip(calls, foreign):
        assert (answer.status, answer.body) == (404, rest.request(*call).body), call


def test_a_snapshot_outlasts_its_sandboxs_deadline(rest):
    box = rest.create()
    box.sh("echo kept >/tmp/file")
    taken = box.call("POST", "/snapshots", {}).ok().json()
    box.call("POST", "/timeout", {"timeout": 0}).ok()
    wait_until(lambda: box.call("GET").status == 404, "the sandbox to be killed")
    assert rest.create(templateID=taken["snapshotID"]).sh("cat /tmp/file") == "kept\n"
    assert rest.request("DELETE", "/templates/" + taken["snapshotID"]).status == 204


def test_a_line_of_snapshots_keeps_only_those_that_are_in_use(daemon):
    rest = Rest(daemon.new_project(None, "--images", "2"))
    template = "default:latest"
    for turn in range(4):
        box = rest.create(templateID=template, envVars={f"TURN{turn}": "x"})
        taken = box.call("POST", "/snapshots", {"memory": False}).ok().json()["snapshotID"]
        box.call("DELETE").ok()
        if turn:
            rest.request("DELETE", "/templates/" + template).ok()
        template = taken
    assert rest.create(templateID=template).sh("echo $TURN0$TURN3") == "xx\n"


def test_a_deleted_snapshot_stays_while_its_source_would_start_from_it(new_project):
    api = new_project()
    box = Rest(api).create()
    taken = box.call("POST", "/snapshots", {"memory": False}).ok().json()["snapshotID"]
    Rest(api).request("DELETE", "/templates/" + taken).ok()
    assert ["expiresAt" in snapshot for snapshot in api.snapshots()] == [False]


def test_a_snapshot_does_not_show_its_sandboxs_variables_to_a_read_only_token(daemon, api, rest):
    rest.create(envVars={"KEY": "hunter2"}).call("POST", "/snapshots", {"name": "keyed"}).ok()
    token = daemon.cli.json("token", "create", api.project_name, "--read-only")["token"]
    for path in "/v1/image?name=keyed", "/v1/images":
        assert b"hunter2" in api.request("GET", path).ok().body
        assert b"hunter2" not in api.with_token(token).request("GET", path).ok().body


def test_a_build_gets_all_of_its_tags_or_none(daemon):
    api = daemon.new_project(None, "--images", "2")
    build = TemplateBuild(Rest(api), "tagged", tags=["a", "b", "c"]).run()
    assert build.status == "error" and "images" in build.reason["message"]
    assert api.get("/v1/images")["images"] == []


def test_a_build_that_meets_a_deletion_neither_returns_nor_pulls_a_namesake(new_daemon):
    daemon = new_daemon(pausable=True)
    api = daemon.new_project(None, "--builds", "1")
    rest = Rest(api)
    TemplateBuild(rest, "first").run()

    def delete_during(build, name, **base):
        with daemon.pause("recipe-before-base") as pause:
            wait_until(lambda: build.start(**base).status == 202, "room for the build")
            pause.wait()
            rest.request("DELETE", "/templates/" + name).ok()

    delete_during(TemplateBuild(rest, "deleted"), "deleted")
    orphan = TemplateBuild(rest, "orphan")
    delete_during(orphan, "first", fromImage=None, fromTemplate="first")
    assert "first has been deleted" in orphan.wait().reason["message"]
    assert api.get("/v1/images")["images"] == []


def test_an_upload_url_serves_only_what_it_was_signed_for(daemon, api, rest):
    build = TemplateBuild(rest, "signed")
    other = TemplateBuild(Rest(daemon.new_project()), "signed")
    url = build.offer("signed")["url"]
    project = re.compile(r"prj_\w+")
    for altered in (project.sub(project.search(other.offer("signed")["url"])[0], url),
                    project.sub("prj_" + "0" * 32, url), url.replace("/signed?", "/other?"),
                    url.replace("expires=", "expires=1"), url.partition("&")[0]):
        answer = put(rest, altered, b"x")
        assert (answer.status, answer.json()["message"]) == (401, "the URL's signature is wrong")
    assert not other.offer("signed")["present"] and not build.offer("signed")["present"]
    reader = daemon.cli.json("token", "create", api.project_name, "--read-only")["token"]
    assert Rest(api, reader).request("GET", "/templates/signed/files/signed").status == 403


def test_uploads_stream_keep_to_a_quota_and_go_with_their_project(daemon):
    api = daemon.new_project(None, "--build-size", "100M")
    build = TemplateBuild(Rest(api), "large")

    def upload(name, megabytes):
        return build.upload(name, (bytes(MIB) for _ in range(megabytes)))

    with memory_growing_less_than(16 * MIB, daemon.pid):
        assert upload("first", 60).status == 200
    assert [upload("second", 50).status, upload("huge", 101).status] == [429, 429]
    [first] = daemon.data_dir.glob("uploads/*/first")
    assert os.listdir(first.parent) == ["first"]
    os.utime(first, (time.time() - 7200,) * 2)
    assert upload("second", 50).status == 200 and not build.offer("first")["present"]
    daemon.cli("project", "rm", api.project_name, "--yes")
    assert not first.parent.exists()


def test_a_flood_of_output_is_cut_and_the_failure_still_shows(rest):
    build = TemplateBuild(rest, "flood").run(
        step("RUN", "head -c 6000000 /dev/zero | tr '\\0' x; exit 3"))
    assert 3 * MIB < len(json.dumps(build.entries)) < 5 * MIB
    assert [entry["level"] for entry in build.entries[-2:]] == ["warn", "error"]
    assert build.reason["step"] == "1" and build.reason["message"].endswith("it exited with 3")
    assert rest.request("GET", "/templates/aliases/flood").status == 404


def test_running_builds_have_a_quota_and_deleting_the_template_cancels_them(daemon):
    api = daemon.new_project(None, "--builds", "1")
    first, second = TemplateBuild(Rest(api), "first"), TemplateBuild(Rest(api), "second")
    first.start(STALL).ok()
    first.await_message("[stdout] begun")
    assert second.start().status == 429
    assert first.rest.request("DELETE", "/templates/first").status == 204
    wait_until(lambda: second.start().status == 202, "the first build to be cancelled")
    assert second.wait().status == "ready" and api.sandboxes() == []


def test_a_build_ends_as_an_error_when_its_daemon_crashes_or_reloads(new_daemon):
    daemon = new_daemon()
    rest = Rest(daemon.api)
    waiting = TemplateBuild(rest, "waiting")
    waiting.upload("kept", tar_gz({"a": "kept"})).ok()
    for interrupt in (daemon.reload, lambda: (daemon.kill(), daemon.start())):
        build = TemplateBuild(rest, "interrupted")
        build.start(STALL).ok()
        build.await_message("[stdout] begun")
        interrupt()
        assert build.wait().status == "error" and build.reason["message"]
        wait_until(lambda: daemon.api.sandboxes() == [], "the step's sandbox to go")
    assert waiting.run(copy("kept")).status == "ready"


def test_an_unstarted_build_its_url_and_its_upload_each_expire(runtime):
    daemon = Daemon(runtime)
    clock = WallClock(daemon)
    with daemon:
        build = TemplateBuild(Rest(daemon.api), "late")
        url = build.offer("late")["url"]
        put(build.rest, url, b"x").ok()
        clock.pass_time(2 * HOUR)
        assert put(build.rest, url, b"x").json()["message"] == "the URL has expired"
        daemon.restart()
        assert build.poll() and build.status == "error" and build.start().status == 409
        assert list(daemon.data_dir.glob("uploads/*/late"))
        clock.pass_time(7 * DAY)
        daemon.restart()
        assert not list(daemon.data_dir.glob("uploads/*/*"))
