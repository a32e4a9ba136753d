"""What ordinary programs expect to find in a sandbox."""

import io
import tarfile
import uuid

import pytest

from harness import ApiError, wait_until
from harness.container_image import busybox_layer, directory, file, image_config, layout_of
from harness.container_image import symlink, tar

HIGH, FOLDED = 1516583083, 32768 + 1516583083 % 32766


@pytest.fixture
def image_of(cli, tmp_path):
    """Imports BusyBox with more entries, and gives the name and the warnings."""
    def make(*entries, flags=(), status=0, **settings):
        name, layers = uuid.uuid4().hex, [busybox_layer(), tar(*entries)]
        layout = layout_of(tmp_path / name, layers, image_config(layers, **settings))
        done = cli("image", "import", name, layout, "--disk-size", "4G", *flags, status=status)
        return name, done.stderr

    return make


def test_the_working_directory_is_made_again_whenever_it_is_needed(sandbox):
    def remove():
        sandbox.sh("rm -rf /home", sudo=True, cwd="/")

    for cwd in ({}, {"cwd": "/home/sandbox"}, {"cwd": "."}):
        remove()
        assert sandbox.sh("touch mine; pwd", **cwd) == "/home/sandbox\n"
    remove()
    sandbox.write("uploaded", "bytes")
    remove()
    sandbox.client.post(f"{sandbox.session_path}/fs/mkdir", {"path": "folder"})
    with pytest.raises(ApiError, match="cannot enter the directory /home/sandbox/other"):
        sandbox.sh("true", cwd="other")


def test_programs_see_the_sandboxs_own_size(api, debian):
    sandbox = api.create(image=debian, persistent=False)
    counts = sandbox.sh("""
        nproc; getconf _NPROCESSORS_ONLN; grep -c ^processor /proc/cpuinfo
        grep -c '^cpu[0-9]' /proc/stat
        python3 -c 'import os; print(os.cpu_count(), len(os.sched_getaffinity(0)))'""")
    assert counts.split() == ["1"] * 6
    sizes = sandbox.sh("free -m | awk '/Mem/ { print $2 }'; echo $(($(getconf _PHYS_PAGES) / 256))")
    assert all(200 <= int(size) <= 256 for size in sizes.split())
    sandbox.sh("""available() { free -m | awk '/Mem/ { print $7 }'; }
        before=$(available); head -c 80M /dev/zero >/dev/shm/held
        until [ $(available) -lt $((before - 60)) ]; do sleep .1; done""", timeout=100_000)


@pytest.mark.parametrize("ending", ["timeout", "kill"])
def test_nothing_of_a_killed_command_is_left(api, debian, ending):
    sandbox = api.create(image=debian, persistent=False)
    sandbox.sh("setsid sleep 600 >/dev/null 2>&1 &")
    script = """(setsid sleep 701 &); setsid sleep 702 & sudo setsid -w sleep 703 &
                env -i timeout 600 sleep 704; echo done"""

    def running():
        return sandbox.sh("pgrep -xa sleep | cut -d' ' -f3 | sort").split()

    limit = {"timeout": 4000} if ending == "timeout" else {}
    command = sandbox.start("bash", "-c", script, **limit)
    path = f"{sandbox.session_path}/cmd/{command['id']}"
    if ending == "kill":
        wait_until(lambda: len(running()) == 5)
        api.post(f"{path}/kill", {"signal": 9})
    assert api.get(path, wait=True)["command"]["terminatedBy"] == ending
    wait_until(lambda: running() == ["600"], timeout=30)


@pytest.mark.one_runtime
def test_another_signal_reaches_each_process_group_but_no_daemon(api, debian):
    sandbox = api.create(image=debian, persistent=False)
    command = sandbox.start("bash", "-c", "setsid sleep 701 & timeout 600 sleep 702; echo done")
    wait_until(lambda: sandbox.sh("pgrep -xc sleep || true") == "2\n")
    api.post(f"{sandbox.session_path}/cmd/{command['id']}/kill", {"signal": 15})
    wait_until(lambda: sandbox.sh("pgrep -xa sleep | cut -d' ' -f3") == "701\n", timeout=30)


def test_edits_of_the_name_files_work_and_last(api, cli):
    sandbox = api.create()
    untouched = sandbox.snapshot(keep_running=True)["id"]
    sandbox.sh("""echo 10.0.0.1 old.test >>/etc/hosts; sed -i s/old/new/ /etc/hosts
                  echo search corp.test >/tmp/resolver; mv /tmp/resolver /etc/resolv.conf""",
               sudo=True)
    edited = sandbox.stop()["snapshot"]["id"]
    for box in (sandbox.resume(), sandbox.fork()):
        text = box.sh("cat /etc/hosts /etc/resolv.conf")
        lines = [line.split()[:2] for line in text.splitlines()]
        assert lines == [["127.0.0.1", "localhost"], ["::1", "localhost"], ["127.0.1.1", box.name],
                         ["10.0.0.1", "new.test"], ["search", "corp.test"]]

    def changes(old, new):
        return cli("snapshot", "diff", old, f"{new}:/etc").stdout

    assert changes("image", untouched) == changes(edited, box.snapshot()["id"]) == ""
    assert changes(untouched, edited) == "M /etc/hosts\nM /etc/resolv.conf\n"


@pytest.mark.one_runtime
def test_an_images_hosts_are_kept_and_its_builders_resolver_is_not(api, image_of):
    image, _ = image_of(file("etc/hosts", b"10.0.0.2 db"),
                        file("etc/resolv.conf", b"nameserver 10.9.9.9\n"))
    text = api.create(image=image).sh("cat /etc/hosts /etc/resolv.conf")
    assert text.startswith("10.0.0.2 db\n127.0.0.1 localhost\n") and "10.9.9.9" not in text


@pytest.mark.one_runtime
def test_a_sandbox_whose_disk_is_full_still_starts_with_its_names(api, daemon):
    daemon.import_busybox("tiny", "16M")
    sandbox = api.create(image="tiny")
    sandbox.sh(""": >/etc/hosts; for i in 1 2 3 4; do head -c 99M /dev/zero >/$i || sync; done
                  for i in $(seq 100); do echo >/small$i || true; done""", sudo=True)
    sandbox.stop()
    assert sandbox.name in sandbox.resume().sh("cat /etc/hosts")


def test_run_starts_with_what_the_image_has_there(api, image_of):
    image, _ = image_of(
        directory("run/db", 0o2770, uid=70, gid=71),
        file("run/db/conf", b"a=1", uid=70, mode=0o640),
        symlink("run/link", "db"), file("run/firsthand/hostname", b"forged"), User="70")
    sandbox = api.create(image=image)
    assert sandbox.sh("echo 1 >/run/link/lock; stat -c '%a %u:%g' /run/db; cat /run/db/conf") == (
        "2770 70:71\na=1")
    sandbox.stop()
    assert sandbox.resume().sh("ls /run/db; cat /etc/hostname") == f"conf\n{sandbox.name}\n"


@pytest.mark.one_runtime
def test_an_image_with_more_in_run_than_fits_still_starts(api, image_of):
    image, _ = image_of(file("run/large", b"x" * (40 << 20)), directory("run/db"))
    assert api.create(image=image).sh("echo >/run/db/lock; ls /run").split() == [
        "db", "firsthand", "lock"]


def test_a_user_with_no_account_is_in_group_0(api, image_of):
    image, _ = image_of(directory("data", 0o775), User="1001", WorkingDir="/app")
    assert api.create(image=image).sh("touch /data/file; id -u; id -g; stat -c %u:%g . /data/file"
                                      ).split() == ["1001", "0", "1001:0", "1001:0"]


def test_an_images_high_ids_are_folded_alike_everywhere(api, image_of):
    image, warning = image_of(
        file("etc/passwd",
             b"root:x:0:0::/root:/bin/sh\ndev:x:%d:%d::/work:/bin/sh\n" % (HIGH, HIGH)),
        file("etc/group", b"root:x:0:\ndev:x:%d:\n" % HIGH),
        directory("work", 0o700, uid=HIGH, gid=HIGH), file("work/own", uid=HIGH, gid=HIGH),
        User=str(HIGH), WorkingDir="/work")
    assert f"{HIGH} to {FOLDED}" in warning
    sandbox = api.create(image=image)
    assert sandbox.sh("echo >own; id -u; stat -c %U:%G own") == f"{FOLDED}\ndev:dev\n"
    sandbox.sh("echo >own; chown 5:5 own; rm own", sudo=True)


@pytest.mark.runtime("container")
def test_ids_that_cannot_work_are_refused_with_the_cause(api, image_of):
    accounts = file("etc/passwd", b"a:x:%d:0::/:/bin/sh\nb:x:%d:0::/:/bin/sh\n" % (HIGH, FOLDED))
    _, refusal = image_of(accounts, status=1)
    assert f"both fold to {FOLDED}" in refusal
    kept, warning = image_of(accounts, flags=["--keep-ids"], User="a")
    assert not warning
    with pytest.raises(ApiError, match="a container has no user or group above 65535"):
        api.create(image=kept).sh("true")


def test_root_unpacks_an_archive_with_high_ids(api, debian, runtime):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for entry, _ in (directory("d"), file("d/file"), symlink("d/link", "absent")):
            entry.uid, entry.gid = 197609, HIGH
            archive.addfile(entry)
    sandbox = api.create(image=debian, persistent=False)
    sandbox.write("windows.tar", packed.getvalue())
    unpacked = sandbox.run("tar", "-xf", "windows.tar", sudo=True)
    owner = f"33781:{FOLDED}" if runtime == "container" else f"197609:{HIGH}"
    assert unpacked.exit_code == 0
    assert unpacked.stderr.count("is folded to") == (runtime == "container")
    assert sandbox.sh("stat -c %u:%g d d/file d/link").split() == [owner] * 3
    sandbox.sh("chown 197609 $PWD/windows.tar; chgrp 5 windows.tar", sudo=True)
    assert sandbox.sh("stat -c %u:%g windows.tar") == owner.split(":")[0] + ":5\n"
    assert "not permitted" in sandbox.run("chown", "197609", "/etc/passwd").stderr


@pytest.mark.runtime("vm")
def test_a_vm_loads_the_hosts_modules_when_they_are_needed(api, debian, cli):
    sandbox = api.create(image=debian)
    assert "fuse" not in sandbox.sh("cat /proc/modules")
    sandbox.sh(": </dev/fuse; : </dev/net/tun")
    sandbox.sh("""ip link add br0 type bridge; ip link add v0 type veth; modprobe br_netfilter
        cd /tmp; mkdir l u w m; mount -t overlay -o lowerdir=l,upperdir=u,workdir=w none m""",
               sudo=True)
    loaded = set(sandbox.sh("ls /sys/module").split())
    assert loaded >= {"fuse", "tun", "bridge", "veth", "br_netfilter", "overlay"}
    changes = cli("snapshot", "diff", sandbox.snapshot()["id"], "--quick").stdout.splitlines()
    assert [line for line in changes if not line.startswith("A /tmp/")] == []
