import io
import uuid

import pytest
from e2b import VolumeFileType, VolumeNotFoundException, VolumePathNotFoundException

from support import Volume, joined, sh


@pytest.fixture
def volume():
    made = Volume.create(f"data-{uuid.uuid4().hex}")
    yield made
    Volume.destroy(made.volume_id)


def test_a_volume_is_listed_until_it_is_destroyed(volume):
    assert Volume.get_info(volume.volume_id).name == Volume.connect(volume.volume_id).name
    assert (volume.volume_id, volume.name) in [(one.volume_id, one.name) for one in Volume.list()]
    assert Volume.destroy(volume.volume_id) and not Volume.destroy(volume.volume_id)
    with pytest.raises(VolumeNotFoundException):
        Volume.connect(volume.volume_id)


def test_a_volume_carries_files_from_one_sandbox_to_the_next(volume, create):
    first = create(volume_mounts={"/data": volume.name})
    assert first.get_info().volume_mounts == [{"name": volume.name, "path": "/data"}]
    sh(first, "echo kept >/data/file")
    first.kill()
    second = create(volume_mounts={"/mnt/other": volume.name})
    assert second.files.read("/mnt/other/file") == "kept\n"
    second.kill()


def test_a_volumes_files_are_managed_with_no_sandbox(volume, create):
    assert volume.make_dir("/a/b", force=True).type == VolumeFileType.DIRECTORY
    written = volume.write_file("/a/file", io.BytesIO(b"text"), uid=5, gid=6, mode=0o640)
    assert (written.path, written.size, written.uid, written.gid, written.mode) == (
        "/a/file", 4, 5, 6, 0o640)
    assert volume.read_file("/a/file") == "text"
    assert joined(volume.read_file("/a/file", "stream")) == b"text"
    assert volume.update_metadata("/a/file", mode=0o644).mode == 0o644
    assert volume.get_info("/a/file").uid == 5
    assert sorted(one.name for one in volume.list("/a")) == ["b", "file"]
    volume.remove("/a/b")
    assert volume.exists("/a") and not volume.exists("/a/b")
    with pytest.raises(VolumePathNotFoundException):
        volume.read_file("/missing")

    sandbox = create(volume_mounts={"/data": volume.name})
    assert sh(sandbox, "cat /data/a/file") == "text"
    sandbox.kill()
