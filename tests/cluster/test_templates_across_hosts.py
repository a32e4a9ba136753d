"""The calls of one E2B template's build may each reach another host."""

from harness import tar_gz
from harness.e2b import Rest
from harness.e2b_builds import TemplateBuild, step


def test_any_host_takes_a_builds_calls_and_it_fails_if_its_own_is_lost(cluster):
    first, second = cluster.add_host("--lease", "8s"), cluster.add_host()
    near, far = Rest(cluster.api(first)), Rest(cluster.api(second))
    build, twin = TemplateBuild(near, "spread:v1"), TemplateBuild(far, "spread:v2")
    build.rest = far
    build.upload("files", tar_gz({"a": "sent"})).ok()
    steps = [step("COPY", "a", "/a", filesHash="files"), step("RUN", "cat /a")]
    assert "[stdout] sent" in build.run(*steps).messages and build.status == "ready"
    assert not list(second.data_dir.glob("uploads/*/*"))
    box = far.create(templateID="spread:v1")
    assert box.sh("cat /a") == "sent"
    box.call("POST", "/snapshots", {"name": "taken"}).ok()
    assert b"taken:default" in near.request("GET", "/snapshots", sandboxID=box.id).ok().body
    ready = far.request("GET", "/templates/spread/builds", statuses="ready", tags="v1").ok().body
    assert build.id.encode() in ready and twin.id.encode() not in ready

    twin.start(*steps, step("RUN", "echo begun; sleep 600")).ok()
    twin.await_message("[stdout] begun")
    first.kill()
    assert twin.wait().status == "error" and "was lost" in twin.reason["message"]
