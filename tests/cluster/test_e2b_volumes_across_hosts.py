"""A volume's files can be reached through any host."""

import copy
from concurrent.futures import ThreadPoolExecutor

from harness.e2b import Rest, Volume, killed_afterwards


def test_any_host_reaches_a_volume_wherever_it_is_held(cluster):
    rests = [Rest(cluster.api(cluster.add_host())) for _ in range(2)]
    here = Volume(rests[0], "work")
    there = copy.copy(here)
    there.client = rests[1].client
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda volume, name: volume.write(name, b"1").ok(), [here, there], "ab"))
    with killed_afterwards(rests[0], volumeMounts=here.mounts()) as box:
        box.sh("cat /data/a /data/b > /data/unsaved")
        assert there.read("/unsaved").ok().body == b"11"
        there.write("/forwarded", b"2").ok()
        assert box.sh("cat /data/forwarded") == "2"
    assert list(there.entries()) == ["/a", "/b", "/forwarded", "/unsaved"]


def test_a_volume_that_a_vm_has_written_is_read_in_a_vm(cluster):
    with_containers, with_vms = cluster.add_host(), cluster.add_host(runtime="vm")
    volume = Volume(Rest(cluster.api(with_vms)), "work")
    volume.write("/file", b"written").ok()
    volume.client = Rest(cluster.api(with_containers)).client
    assert volume.read("/file").ok().body == b"written"
