"""Clean runs, readers and imports go to a host that may mount their disks and has room."""

from harness import tar_gz
from harness.clean_runs import clean_run, copy_of


def test_work_on_a_disk_that_a_vm_wrote_is_passed_to_the_host_with_vms(cluster):
    containers, vms = cluster.add_host(), cluster.add_host(runtime="vm")
    api, snapshots = containers.api, "/v2/sandboxes/snapshots"
    base = api.create().snapshot()
    source = cluster.api(vms).create()
    source.sh("echo from a vm > /tmp/file")
    work = source.snapshot()
    assert (base["writer"], work["writer"]) == ("host-kernel", "guest-kernel")

    run = clean_run(api, "cat /tmp/file", snapshotId=base["id"],
                    copyFrom=[copy_of(work, "/tmp/file")])
    assert (run.result.stdout, run.receipt["runtime"]["name"]) == ("from a vm\n", "vm")
    file = api.request("GET", f"{snapshots}/{work['id']}/file", query={"path": "/tmp/file"})
    assert file.ok().body == b"from a vm\n"
    changes = api.request("GET", f"{snapshots}/{base['id']}/diff",
                          query={"from": work["id"], "path": "/tmp"})
    assert changes.ok().body == b"D /tmp/file\0"
    imported = api.request("POST", f"{snapshots}/import", data=tar_gz({"more": ""}),
                           query={"snapshotId": work["id"]})
    assert imported.ok().json()["snapshot"]["parentId"] == work["id"]


def test_a_batch_and_a_run_spread_to_hosts_with_room(cluster):
    first, second = (cluster.add_host("--max-sandboxes", "2") for _ in range(2))
    api, source = first.api, first.api.create()
    source.write("file", "unsaved")
    names = first.cli_for(api)("fork", source.name, "--count", "2").stdout.split()
    copies = [api.sandbox(name) for name in names]
    assert {cluster.host_of(copy) for copy in copies} == {first, second}
    assert [copy.read("file") for copy in copies] == [b"unsaved"] * 2
    assert clean_run(api, "echo room").result.stdout == "room\n"
