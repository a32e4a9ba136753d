"""Templates, tags and snapshots. ../test_templates.py starts these, and serves their registry."""

import os
from fnmatch import fnmatchcase

import e2b
import pytest

from support import FLAVOUR, KEEPS_MEMORY, Sandbox, called, flavoured, pages, public_methods, sh
from support import until

Template = flavoured(e2b, "Template")
SMALL = {"cpu_count": 1, "memory_mb": 256}
NAME = f"site-{FLAVOUR}"


def new():
    return Template.real(file_context_path=os.environ["TEST_CONTEXT"])


def small():
    return new().from_image("one.test/private/small")


def build(template, name, **options):
    """Returns what the build gave, and its log."""
    log = []
    info = Template.build(template, name, on_build_logs=lambda entry: log.append(entry.message),
                          **{**SMALL, **options})
    return info, log


@pytest.fixture(scope="module")
def built():
    template = (new().from_base_image().set_envs({"PORT": "8000"}).set_workdir("app")
                .copy("site", "public")
                .set_start_cmd("cd public; echo $PORT >../port; sleep 1000",
                               e2b.wait_for_file("port")))
    return build(template, f"{NAME}:v1", tags=["default"], memory_mb=512)[0]


def test_a_sandbox_has_its_templates_files_size_and_start_command(built, create):
    box = create(template=NAME)
    assert sh(box, "echo $USER $PWD $PORT; cat port public/link") == (
        "user /home/user/app\n8000\nserved\n")
    info = box.get_info()
    assert (info.template_id, info.cpu_count, info.memory_mb) == (built.template_id, 1, 512)


def test_templates_and_their_builds_are_listed(built):
    failing = Template.build_in_background(small().run_cmd("exit 3"), NAME, **SMALL)
    ended = until(lambda: Template.get_build_status(failing).reason)
    assert (ended.step, ended.message.endswith("exited with 3")) == ("1", True)
    assert Template.get_build_status(failing, logs_offset=1000).log_entries == []

    info = Template.get_info(NAME)
    assert (info.build_count, info.default_build.build_id) == (2, built.build_id)
    assert [[(one.build_id, one.status.value, sorted(one.tags)) for one in page]
            for page in pages(Template.list_builds(NAME, limit=1))] == [
        [(failing.build_id, "error", [])], [(built.build_id, "ready", ["default", "v1"])]]
    for wanted, expected in (({"tags": ["v1", "no"]}, built), ({"statuses": ["error"]}, failing)):
        assert [one.build_id for one in Template.list_builds(NAME, **wanted).next_items()] == [
            expected.build_id]
    listed = [one for page in pages(Template.list(limit=3)) for one in page]
    names = [one.names[0] for one in listed]
    assert names == sorted(set(names)) and listed[names.index(NAME)].build_id == built.build_id
    with pytest.raises(e2b.TemplateNotFoundException):
        Template.get_info("missing")


def test_tags_move_and_go_with_their_template():
    name = f"tagged-{FLAVOUR}"
    assert Template.exists("base") and not Template.exists(name)
    first, second = build(small(), name)[0], build(small(), f"{name}:v2")[0]
    assert Template.assign_tags(f"{name}:v2", ["stable", "old"]).build_id == second.build_id
    Template.assign_tags(name, "stable")
    Template.remove_tags(name, "old")
    assert {tag.tag: tag.build_id for tag in Template.get_tags(name)} == {
        "default": first.build_id, "stable": first.build_id, "v2": second.build_id}
    with pytest.raises(e2b.TemplateException, match="cannot be removed"):
        Template.remove_tags(name, ["v2", "default"])
    assert Template.alias_exists(f"{name}:v2")
    assert [Template.delete(name), Template.delete(name), Template.exists(name)] == [
        True, False, False]


def test_a_registry_takes_a_login_and_a_failure_is_raised():
    image = f"one.test/private/{FLAVOUR}"
    with pytest.raises(e2b.BuildException, match="401"):
        build(new().from_image(image, username="me", password="wrong"), "pulled")
    assert "CACHED" in build(new().from_image(image, username="me", password="secret"), "pulled")[1]
    assert "COPY one /" in Template.to_dockerfile(small().copy("one", "/"))
    assert '"filesHash"' in Template.to_json(small().copy("one", "/"))


def test_a_snapshot_outlasts_its_sandbox(create):
    build(small().set_user("root"), "small")
    box = create(template="small", envs={"OWN": "kept"})
    sh(box, "echo 1 >file; sleep 1001 >/dev/null 2>&1 &")
    whole, files = box.create_snapshot(), box.create_snapshot(f"files-{FLAVOUR}", mode="filesystem")
    assert [[one.snapshot_id for one in page] for page in pages(box.list_snapshots(limit=1))] == [
        [files.snapshot_id], [whole.snapshot_id]]
    assert Sandbox.list_snapshots(name=f"files-{FLAVOUR}").next_items()[0].names == files.names
    box.kill()
    for snapshot, sleeping in ((whole, KEEPS_MEMORY), (files, False)):
        report = "echo $USER $OWN $(cat file) $(ps | grep -c 'sleep 100[1]')"
        assert sh(create(template=snapshot.snapshot_id), report) == f"root kept 1 {sleeping:d}\n"
        assert [Sandbox.delete_snapshot(snapshot.snapshot_id) for _ in range(2)] == [True, False]


def test_every_method_that_calls_the_server_was_driven():
    """TemplateBase's only compose a request, as JavaScript's do."""
    ours = ["Template.*", "Template*Paginator.*", "SnapshotPaginator.*", "Sandbox.*_snapshot*"]
    assert [name for name in public_methods() - called
            if any(fnmatchcase(name, pattern) for pattern in ours)] == []
