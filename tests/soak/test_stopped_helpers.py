"""A process that serves a sandbox is stopped or killed, and the daemon gets over it."""

import os
import signal

import pytest
from harness import Daemon, available_runtimes, wait_until
from harness.machines import Footprint, cgroup_of, guest_process, is_running, status_of


def test_a_sandbox_whose_supervisor_is_stopped_can_be_deleted():
    with Daemon(available_runtimes()[0]) as daemon:
        sandbox = daemon.api.create()
        guest = guest_process(daemon, sandbox)
        supervisor = int(status_of(guest)["PPid"][0])
        footprint = Footprint(daemon)
        os.kill(supervisor, signal.SIGSTOP)
        sandbox.delete()
        assert "whose supervisor does not answer" in daemon.log()
        wait_until(lambda: not is_running(guest) and not is_running(supervisor),
                   "the machine to end")
        daemon.stop()
        footprint.assert_gone()


@pytest.mark.runtime("vm")
def test_a_qemu_that_is_asked_to_exit_counts_as_crashed(runtime):
    with Daemon(runtime) as daemon:
        sandbox = daemon.api.create()
        os.kill(guest_process(daemon, sandbox), signal.SIGTERM)
        wait_until(lambda: sandbox.status() != "running", "the session to be stopped")
        assert daemon.log().count(f"QEMU was ended by signal {signal.SIGTERM:d}") == 1


@pytest.mark.runtime("vm")
@pytest.mark.skipif(os.geteuid() != 0, reason="only root makes cgroups")
def test_the_log_says_when_qemu_ran_out_of_memory(runtime):
    with Daemon(runtime) as daemon:
        sandbox = daemon.api.create(resources={"vcpus": 1, "memory": 512})
        cgroup = cgroup_of(guest_process(daemon, sandbox), "memory")
        for name in "memory.max", "memory.limit_in_bytes", "memory.memsw.limit_in_bytes":
            if (cgroup / name).exists():
                (cgroup / name).write_text("200M")
        sandbox.start("dd", "if=/dev/zero", "of=/dev/null", "bs=300M", "count=1")
        wait_until(lambda: "killed QEMU for lack of memory" in daemon.log(), "the cause in the log")
