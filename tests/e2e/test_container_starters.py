"""A container that Firsthand starts by itself is isolated as one that runc starts."""

import pytest

from harness.machines import guest_process, shared_namespaces, status_of

pytestmark = pytest.mark.runtime("container")

VIEW = r"""
grep -E '^(Cap|NoNewPrivs|Seccomp|Groups|Uid|Gid|Umask|NSsid|SigIgn|SigBlk)' /proc/1/status
awk '{print $5, $6, $(NF - 2)}' /proc/1/mountinfo | sort
grep -E ' /dev(/pts)? ' /proc/1/mounts | sed -E 's/[ug]id=[0-9]{6,}//g'
find /dev ! -name core | sort | xargs stat -c '%N %F %a %t:%T'
cut -d: -f3 /proc/1/cgroup | sort -u
cat /proc/1/limits /proc/1/oom_score_adj /sys/class/net/lo/flags
cat /proc/sys/net/ipv4/ping_group_range /proc/sys/net/ipv4/ip_unprivileged_port_start
awk '{print $1, $3}' /proc/1/uid_map /proc/1/gid_map
"""


def describe(daemon):
    sandbox = daemon.api.create()
    pid = guest_process(daemon, sandbox)
    assert shared_namespaces(pid) == set() and int(status_of(pid)["Uid"][0]) >= 0x70000000
    return sandbox.sh(VIEW, sudo=True).splitlines()


def test_it_sees_what_it_would_under_runc(new_daemon):
    direct, by_runc = new_daemon(), new_daemon(env={"FIRSTHAND_OCI_RUNTIME": "runc"})
    seen = describe(direct)
    assert any(line.startswith("/proc/sys ro,") for line in seen)
    assert seen == describe(by_runc)
