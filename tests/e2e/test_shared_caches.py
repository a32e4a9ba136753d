"""The caches of decoded blocks that disk servers share."""

import contextlib
import ctypes
import hashlib
import os
import struct
from pathlib import Path

import pytest

from harness import Cli, wait_until
from harness.machines import only_disk_server
from harness.memory import MIB
from harness.storage import altered, packs

pytestmark = [pytest.mark.one_runtime, pytest.mark.local_backends,
              pytest.mark.skipif(os.geteuid() != 0, reason="looks into confined processes")]

IMAGE_CACHE, PROJECT_CACHE, MISSED = 10, 11, 12
REF = struct.Struct("32s I 24s I")
OWN, BASE = 1, 2


class Held:
    """What a test holds of a disk server, as if it had taken that over."""

    def __init__(self, daemon, stack):
        pid = only_disk_server(daemon)
        self.image, self.project, self.missed = (
            stack.enter_context(open(f"/proc/{pid}/fd/{fd}", mode, buffering=0))
            for fd, mode in [(IMAGE_CACHE, "rb"), (PROJECT_CACHE, "rb"), (MISSED, "r+b")])

    def listed(self):
        data = os.pread(self.missed.fileno(), MIB, 0)
        return [*REF.iter_unpack(data[4:4 + REF.size * int.from_bytes(data[:4], "little")])]

    def add_to_list(self, refs):
        count = len(self.listed())
        os.pwrite(self.missed.fileno(), b"".join(REF.pack(*ref) for ref in refs),
                  4 + REF.size * count)
        os.pwrite(self.missed.fileno(), ctypes.c_uint32(count + len(refs)), 0)


@pytest.fixture
def hold():
    with contextlib.ExitStack() as stack:
        yield lambda daemon: Held(daemon, stack)


def size(cache):
    return os.fstat(cache.fileno()).st_blocks * 512


def content(cache):
    return os.pread(cache.fileno(), os.fstat(cache.fileno()).st_size, 0)


def snapshot_with_file(api, mib=2):
    sandbox = api.create(persistent=False)
    sandbox.sh(f"head -c {mib * MIB} /dev/urandom > file")
    data, snapshot = sandbox.read("file"), sandbox.snapshot()["id"]
    sandbox.delete()
    return snapshot, data


def restore_and_read(api, snapshot, data):
    sandbox = api.restore(snapshot, persistent=False)
    assert sandbox.sh("md5sum file").split()[0] == hashlib.md5(data).hexdigest()
    return sandbox


def await_filling(held):
    def is_filled():
        caches = {OWN: content(held.project), BASE: content(held.image)}
        return all(digest in caches[origin] for digest, origin, *_ in held.listed())
    wait_until(is_filled, "the caches to be filled")


def test_a_later_sandbox_does_not_decode_what_an_earlier_one_has_read(new_daemon, hold):
    daemon = new_daemon(flags=["--block-cache", "64M"])
    snapshot, data = snapshot_with_file(daemon.api)
    first = restore_and_read(daemon.api, snapshot, data)
    held = hold(daemon)
    first.delete()
    await_filling(held)
    assert len(held.listed()) >= 2 * MIB // 65536

    # The file's blocks are damaged in the store, so only the cache can have given them.
    pack = max(packs(daemon, daemon.api), key=lambda path: path.stat().st_size)
    damaged = bytearray(pack.read_bytes())
    damaged[MIB] ^= 1
    with altered(pack, bytes(damaged)):
        restore_and_read(daemon.api, snapshot, data)
        assert not {ref[0] for ref in hold(daemon).listed()} & {ref[0] for ref in held.listed()}
        assert snapshot in daemon.cli_for(daemon.api)("snapshot", "verify", snapshot,
                                                      status=1).stderr


def test_a_server_that_never_stops_missing_has_its_blocks_kept_all_the_same(new_daemon, hold):
    def goes_on_until_filled():
        held.add_to_list(held.listed()[:1])
        return data[:64] in content(held.project)

    daemon = new_daemon(flags=["--block-cache", "64M"])
    snapshot, data = snapshot_with_file(daemon.api)
    sandbox = daemon.api.restore(snapshot, persistent=False)
    held = hold(daemon)
    sandbox.sh("cat file > /dev/null")
    wait_until(goes_on_until_filled, "the file to be cached")


def test_a_count_beyond_the_lists_end_leads_the_daemon_no_further(new_daemon, hold):
    daemon = new_daemon(flags=["--block-cache", "64M"])
    snapshot, data = snapshot_with_file(daemon.api)
    liar = daemon.api.create(persistent=False)
    os.pwrite(hold(daemon).missed.fileno(), b"\xff" * 4, 0)
    liar.delete()
    restore_and_read(daemon.api, snapshot, data)
    await_filling(hold(daemon))


def test_a_false_list_brings_nothing_of_another_projects_and_no_wrong_block(new_daemon, hold):
    daemon = new_daemon(flags=["--block-cache", "64M"])
    victim, liar = daemon.api, daemon.new_project()
    snapshot, data = snapshot_with_file(victim)
    sandbox = restore_and_read(victim, snapshot, data)
    theirs = hold(daemon)
    await_filling(theirs)
    sandbox.delete()
    secret = next(ref for ref in theirs.listed() if ref[1] == OWN)
    of_image = next(ref for ref in theirs.listed() if ref[1] == BASE) if any(
        ref[1] == BASE for ref in theirs.listed()) else None
    assert data[MIB:MIB + 64] in content(theirs.project)

    lies = [secret, (secret[0], BASE, *secret[2:]), (secret[0], 77, *secret[2:])]
    lies += [(secret[0], *of_image[1:])] if of_image else []
    for lie in lies:
        sandbox = liar.create(persistent=False)
        held = hold(daemon)
        held.add_to_list([lie])
        os.pwrite(held.missed.fileno(), b"\xff" * 4, 0)
        sandbox.delete()
        # Lists are taken in turn, so an honest one that is filled later has come after this one.
        honest = restore_and_read(liar, *snapshot_with_file(liar, 1))
        later = hold(daemon)
        await_filling(later)
        honest.delete()
        for cache in content(later.image), content(later.project):
            assert secret[0] not in cache and data[MIB:MIB + 64] not in cache
    restore_and_read(victim, snapshot, data)


def test_projects_share_a_bounded_room_and_a_deleted_one_leaves_nothing(new_daemon, hold):
    daemon = new_daemon(flags=["--block-cache", "8M"])
    caches = []
    for api in [daemon.new_project() for _ in range(3)]:
        sandbox = restore_and_read(api, *snapshot_with_file(api, 8))
        caches.append(hold(daemon).project)
        sandbox.delete()
        wait_until(lambda: size(caches[-1]) > 2 * MIB, "its cache to be full")
    wait_until(lambda: size(caches[0]) == 0, "the oldest to be emptied")
    assert all(2 * MIB < size(cache) < 2.1 * MIB for cache in caches[1:])
    daemon.cli("project", "rm", api.project_name, "--yes")
    wait_until(lambda: size(caches[2]) == 0, "the deleted project's cache to be emptied")
    assert size(caches[1]) > 2 * MIB


def test_the_next_daemon_empties_the_caches_that_survivors_still_hold(new_daemon, hold):
    daemon = new_daemon(flags=["--block-cache", "64M"])
    snapshot, data = snapshot_with_file(daemon.api)
    sandbox = restore_and_read(daemon.api, snapshot, data)
    held = hold(daemon)
    await_filling(held)
    daemon.kill()
    daemon.start()
    assert size(held.image) + size(held.project) < 65536
    assert sandbox.sh("dd if=file iflag=direct bs=1M 2>/dev/null | md5sum").split()[0] == (
        hashlib.md5(data).hexdigest())


def test_the_caches_can_be_turned_off_and_their_size_is_checked(new_daemon, tmp_path):
    daemon = new_daemon(flags=["--block-cache", "0"])
    restore_and_read(daemon.api, *snapshot_with_file(daemon.api))
    for pid in daemon.pid, only_disk_server(daemon):
        assert "memfd:blocks" not in Path(f"/proc/{pid}/maps").read_text()
    for wrong in "64", "9999T":
        told = Cli()("serve", "--data-dir", tmp_path, "--block-cache", wrong, status=2).stderr
        assert "from 4M to the size of the RAM" in told
