/*
 * firecracker_driver.c: the daemon's half of the Firecracker driver. The launcher's half is
 * firecracker.c.
 *
 * Each snapshot ends the channel's connection, in the VM that goes on too. The next connection is
 * deposited with the supervisor, so that another daemon finds it, or finds that it has to make one.
 */
#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"
#include "base/pause_point.h"
#include "runtime/vm/firecracker.h"
#include "runtime/vm/firecracker_program.h"
#include "runtime/vm/firecracker_requests.h"
#include "runtime/vm/firecracker_sockets.h"
#include "runtime/vm/vmm.h"

static const struct runtime_traits *traits(bool accelerated)
{
    static const struct runtime_traits always = {
        .name = "vm",
        .vmm = "firecracker",
        .explanation = "each sandbox is a Firecracker microVM under KVM, with a kernel of its own",
        .guest_writes_disks = true,
        .saves_memory = true,
        .reconnects = true,
        .hardware_isolation = true,
        .timeout_ms = 30 * SECOND_MS,
    };
    return &always;
}

static int open_programs(int *agent_fd, struct message_fds *fds, struct err *e)
{
    return vm_open_kernel(KERNEL_AS_ELF, *agent_fd, fds, e);
}

static int await_api(const struct vm *vm, struct err *e)
{
    for (; !firecracker_is_listening(vm->monitor); clock_sleep_ms(1)) {
        if (supervisor_take_crash(vm->supervisor, e))
            return e->code = -EPIPE;
        if (vm->supervisor->killed || !link_is_up(vm->supervisor->socket))
            return err_set(e, -ECANCELED, "the machine was killed");
        if (clock_steady_ms() >= vm->deadline)
            return err_set(e, -ETIMEDOUT, "Firecracker has not opened its API");
    }
    return 0;
}

static int connect_to_agent(struct vm *vm, struct err *e)
{
    vm->channel = firecracker_connect_to_agent(vm->monitor, vm->deadline, e);
    return vm->channel < 0 ? err_code(e) : vm_await_agent(vm, e);
}

static int boot(struct vm *vm, struct err *e)
{
    if (await_api(vm, e) < 0 || firecracker_boot(vm->monitor, vm->shape, vm->deadline, e) < 0)
        return err_code(e);
    return connect_to_agent(vm, e);
}

static int copy_around_holes(int from, int to, struct err *e)
{
    for (off_t at, end = 0; (at = lseek(from, end, SEEK_DATA)) >= 0;) {
        if ((end = lseek(from, at, SEEK_HOLE)) < 0 || lseek(to, at, SEEK_SET) < 0)
            break;
        while (at < end && sendfile(to, from, &at, (size_t)(end - at)) > 0)
            continue;
        if (at < end)
            return err_sys(e, "keeping a VM's memory");
    }
    return errno == ENXIO ? 0 : err_sys(e, "finding the pages of a VM's memory");
}

/* The first dump of a VM that has booted is the whole of its memory. No tenant has touched it. */
static int save(struct vm *vm, const struct saved_vm *into, struct err *e)
{
    AUTO_BUF struct buf state = {0};
    AUTO_FD int dump = firecracker_open_file(vm->monitor, FIRECRACKER_DUMP, e);
    if (dump < 0 ||
        firecracker_snapshot(vm->monitor, &state, clock_steady_ms() + VM_BOOT_TIMEOUT_MS, e) < 0 ||
        copy_around_holes(dump, into->memory_fd, e) < 0)
        return err_code(e);
    /* Each Firecracker opens the file anew, as its own user. No name leads anyone else to it. */
    if (io_write(into->state_fd, state.bytes, state.length) < 0 ||
        fchmod(into->memory_fd, 0444) < 0)
        return err_sys(e, "keeping a VM's state");
    return 0;
}

static int load(struct vm *vm, const struct buf *state, struct err *e)
{
    return await_api(vm, e) < 0 ? err_code(e)
                                : firecracker_load(vm->monitor, state, vm->deadline, e);
}

static int resume(struct vm *vm, struct err *e)
{
    return firecracker_resume(vm->monitor, vm->deadline, e) < 0 ? err_code(e)
                                                                : connect_to_agent(vm, e);
}

static int prepare(struct machine *m, struct err *e)
{
    if (m->shape.vcpus > FIRECRACKER_MAX_VCPUS)
        return err_refuse(e, -EINVAL, REFUSED_BAD_REQUEST,
                          "a sandbox has at most %d vCPUs on this host, which runs Firecracker",
                          FIRECRACKER_MAX_VCPUS);
    if (m->dumped_pages < 0 && (m->dumped_pages = openat(m->runtime->dir_fd, ".",
                                                         O_TMPFILE | O_RDWR | O_CLOEXEC, 0600)) < 0)
        return err_sys(e, "making a file for a VM's written pages");
    return 0;
}

static int start(struct machine *m, int *channel_fd, struct err *e)
{
    return prepare(m, e) < 0 ? err_code(e) : vm_start(m, channel_fd, e);
}

/* Lets a VM go on after a snapshot or a load, and returns a new connection to its agent. */
static int go_on(struct machine *m, struct err *e)
{
    int64_t deadline = clock_steady_ms() + m->runtime->traits.timeout_ms;
    return firecracker_resume(m->monitor, deadline, e) < 0
               ? err_code(e)
               : firecracker_connect_to_agent(m->monitor, deadline, e);
}

/* Only a VM that runs can be connected to. Its processes stay frozen until the agent is told. */
static int restore(struct machine *m, int memory_fd, const struct buf *devices, int *channel_fd,
                   struct err *e)
{
    if (prepare(m, e) < 0 || vm_restore(m, memory_fd, devices, channel_fd, e) < 0)
        return err_code(e);
    int channel = go_on(m, e);
    if (channel < 0) {
        log_warning("restoring %s: %s", m->boot.hostname, e->text);
        return err_refuse(e, -EPIPE, REFUSED_GUEST_UNAVAILABLE, "the sandbox did not answer");
    }
    *channel_fd = channel;
    return 0;
}

static int open_memory(struct machine *m, struct machine_memory *out, struct err *e)
{
    if ((out->dump = firecracker_open_file(m->monitor, FIRECRACKER_DUMP, e)) < 0)
        return err_code(e);
    out->pages = fcntl(m->dumped_pages, F_DUPFD_CLOEXEC, 0);
    return out->pages < 0 ? err_sys(e, "opening a VM's written pages") : 0;
}

/* With no descriptor, it notes that a snapshot has begun. */
static int deposit_channel(struct machine *m, int channel, struct err *e)
{
    const struct message_fds fds = {{channel}, channel >= 0};
    struct supervisor_call call = {
        .request = {.type = REQUEST_DEPOSIT, .index = DEPOSIT_OF_CHANNEL, .deposit = {channel < 0}},
        .fds = &fds};
    return supervisor_call(&m->supervisor, &call, e);
}

static int write_snapshot(struct machine *m, struct buf *devices, struct err *e)
{
    if (firecracker_snapshot(m->monitor, devices, clock_steady_ms() + VM_PAUSE_TIMEOUT_MS, e) < 0)
        return err_code(e);
    m->stage = VM_SNAPSHOT_WRITTEN;
    return 0;
}

static int pause_vm(struct machine *m, struct buf *devices, struct err *e)
{
    if (deposit_channel(m, -1, e) < 0)
        return err_code(e);
    m->stage = VM_SNAPSHOT_BEGUN;
    return write_snapshot(m, devices, e);
}

/* Nothing could reach such a guest again, and its end closes the old connection too. */
static void give_up(struct machine *m, const struct err *cause)
{
    log_warning("the VM of %s is ended, since it has lost its channel: %s", m->boot.hostname,
                cause->text);
    supervisor_kill(&m->supervisor);
}

/*
 * Firecracker's vsock goes on only after a snapshot has reset it. One that failed or lost its
 * daemon may have ended at any step, and a whole one is right after each of them. Its pages stay in
 * the dump for the next that is stored.
 */
static void unpause(struct machine *m)
{
    struct err e;
    AUTO_BUF struct buf unwanted = {0};
    if (m->stage == VM_RUNS)
        return;
    pause_point("firecracker-resuming");
    if (m->stage == VM_SNAPSHOT_BEGUN && write_snapshot(m, &unwanted, &e) < 0)
        log_warning("resetting the channel of %s: %s", m->boot.hostname, e.text);
    m->stage = VM_RUNS;
    AUTO_FD int channel = go_on(m, &e);
    pause_point("firecracker-resumed");
    if (channel < 0 || deposit_channel(m, channel, &e) < 0)
        give_up(m, &e);
    else
        m->new_channel = fd_take(&channel);
}

static void recover(struct machine *m)
{
    struct err e;
    struct supervisor_call call = {
        .request = {.type = REQUEST_WITHDRAW, .index = DEPOSIT_OF_CHANNEL},
        .wanted_fds = ANY_NUMBER_OF_FDS};
    if (supervisor_call(&m->supervisor, &call, &e) < 0) {
        give_up(m, &e);
    } else if (call.received.count == 1) {
        m->new_channel = call.received.fd[0];
    } else if (call.reply.deposit[0]) {
        m->stage = VM_SNAPSHOT_BEGUN;
        unpause(m);
    }
}

static const struct vmm firecracker = {
    .name = "firecracker",
    .version_follows = FIRECRACKER_VERSION_FOLLOWS,
    .devices_version = 1,
    .needs_same_linux = true,
    .find = firecracker_find,
    .check_version = firecracker_check_version,
    .boot = boot,
    .save = save,
    .load = load,
    .resume = resume,
};

const struct runtime_driver firecracker_driver = {
    .id = DRIVER_FIRECRACKER,
    .traits = traits,
    .check_host = firecracker_check_host,
    .name_program = firecracker_find,
    .open_programs = open_programs,
    .start = start,
    .vmm = &firecracker,
    .describe_host = vm_describe_host,
    .restore = restore,
    .open_memory = open_memory,
    .pause = pause_vm,
    .unpause = unpause,
    .recover = recover,
    .activate = vm_activate,
    .forget_project = vm_forget_project,
    .close = vm_close,
};
