/* driver.c: the daemon's half of the QEMU driver. The launcher's half is qemu.c. */
#include "runtime/driver.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/io.h"
#include "base/log.h"
#include "base/text.h"
#include "runtime/host.h"
#include "runtime/vm/guest_kernel.h"
#include "runtime/vm/host_model.h"
#include "runtime/vm/monitor.h"
#include "runtime/vm/saved_vms.h"

#define BOOT_TIMEOUT_MS (2 * MINUTE_MS)
/* Stopping a VM waits for its disks' requests, which may be waiting for the store. */
#define PAUSE_TIMEOUT_MS (2 * MINUTE_MS)
#define SAVED_VM_CAPACITY 32
#define SAVED_VM_PROJECT_CAPACITY 8
#define SAVED_VM_PROJECT_BOOTS 2
#define SAVED_VM_IDLE_MS HOUR_MS
#define SAVED_VM_RETRY_MS (10 * MINUTE_MS)

enum { CHANNEL, MONITOR };

static bool has_kvm(void)
{
    struct err lack;
    return host_check_kvm(&lack) == 0;
}

static const struct runtime_traits *traits(bool accelerated)
{
    static const struct runtime_traits under_kvm = {
        .name = "vm",
        .explanation = "each sandbox is a microVM under KVM, with a kernel of its own",
        .guest_writes_disks = true,
        .saves_memory = true,
        .hardware_isolation = true,
        .timeout_ms = 30 * SECOND_MS,
    };
    static const struct runtime_traits emulated = {
        .name = "vm",
        .explanation = "there is no KVM here, so each sandbox is an emulated microVM: that is "
                       "slow, is no security boundary, and is meant for development",
        .guest_writes_disks = true,
        .saves_memory = true,
        .emulated = true,
        .timeout_ms = 2 * MINUTE_MS,
    };
    return accelerated ? &under_kvm : &emulated;
}

static int name_program(char out[static PATH_MAX], struct err *e)
{
    text_copy(out, PATH_MAX, QEMU_PROGRAM);
    return 0;
}

/* Only `firsthand vm prepare` downloads a kernel; one that is installed can be taken at once. */
static int open_programs(int *agent_fd, struct message_fds *fds, struct err *e)
{
    struct guest_kernel kernel;
    if (guest_kernel_prepare(KERNEL_INSTALLED, false, &kernel, e) < 0 &&
        guest_kernel_find(&kernel, e) < 0)
        return err_code(e);
    if (guest_kernel_check_modules(&kernel, e) < 0)
        log_warning("%s", e->text);
    return guest_kernel_load(&kernel, *agent_fd, fds, e);
}

static int launch(struct supervisor_link *link, enum start_mode mode, int memory_fd,
                  struct message_fds *out, struct err *e)
{
    struct message_fds memory = {.fd = {memory_fd}, .count = mode != START_COLD};
    struct supervisor_call call = {
        .request = {.type = REQUEST_START, .start_mode = mode}, .fds = &memory, .wanted_fds = 2};
    int result = supervisor_call(link, &call, e);
    *out = call.received;
    return result;
}

/* The guest sends one byte, which ends this wait. Its value is ignored. */
static int await_boot(const struct runtime *runtime, int channel, struct err *e)
{
    char waiting;
    int64_t timeout = MAX(BOOT_TIMEOUT_MS, runtime->traits.timeout_ms);
    if (io_wait(channel, POLLIN, clock_steady_ms() + timeout) < 0)
        return err_sys(e, "waiting for a VM to boot");
    /* The VM has not read its disk yet, so the code must not be one that blames the disk. */
    if (io_read(channel, &waiting, sizeof waiting) < 0)
        return err_set(e, -EPIPE, "a VM ended while it booted; the log has its console");
    return 0;
}

static int boot_and_save(void *context, const struct machine_shape *shape,
                         const struct saved_vm *into, struct err *e)
{
    struct runtime *runtime = context;
    struct supervisor_call reserve = {.request = {.type = REQUEST_RESERVE, .shape = *shape}};
    reserve.request.shape.blank = true;
    AUTO(supervisor_close) struct supervisor_link supervisor = NO_SUPERVISOR;
    AUTO(message_fds_close) struct message_fds fds = {0};
    if (spares_take(runtime->spares, &supervisor, e) < 0 ||
        supervisor_call(&supervisor, &reserve, e) < 0 ||
        launch(&supervisor, START_TO_SAVE, into->memory_fd, &fds, e) < 0 ||
        await_boot(runtime, fds.fd[CHANNEL], e) < 0 ||
        monitor_save(fds.fd[MONITOR], into->state_fd, clock_steady_ms() + BOOT_TIMEOUT_MS, e) < 0) {
        supervisor_log_console(&supervisor, "a VM that was to be saved");
        return err_wrap(e, "saving a VM");
    }
    log_info("saved a VM with %u vCPUs and %u MiB", shape->vcpus, shape->memory_mb);
    return 0;
}

/* The driver's state is its saved VMs, so with cold boots it has none. */
static int activate(struct runtime *runtime, struct err *e)
{
    char qemu[PATH_MAX];
    if (runtime->cold_boots)
        return 0;
    if (host_find_qemu(qemu, e) < 0)
        return err_set(e, -ENOENT, "the daemon's user cannot run " QEMU_PROGRAM);
    struct saved_vms_options options = {.dir_fd = runtime->dir_fd,
                                        .qemu = qemu,
                                        .capacity = SAVED_VM_CAPACITY,
                                        .project_capacity = SAVED_VM_PROJECT_CAPACITY,
                                        .project_boots = SAVED_VM_PROJECT_BOOTS,
                                        .idle_ms = SAVED_VM_IDLE_MS,
                                        .retry_ms = SAVED_VM_RETRY_MS,
                                        .save = boot_and_save,
                                        .context = runtime};
    struct saved_vms *vms = NULL;
    int result = saved_vms_open(&options, &vms, e);
    runtime->driver_state = vms;
    return result;
}

static void forget_project(void *vms, const char *project)
{
    saved_vms_forget(vms, project);
}

static void close_saved_vms(void *vms)
{
    saved_vms_close(vms);
}

static int describe_host(const struct runtime *runtime, struct host_model *out, struct err *e)
{
    return host_model_describe(runtime->traits.hardware_isolation, out, e);
}

/*
 * Starts a VM on a private copy of `memory_fd`, and leaves it paused. After a failure the
 * supervisor is rewound, if it can be, so that the VM can be started in another way. -EMEDIUMTYPE
 * says that QEMU did not take the state.
 */
static int load(struct machine *m, enum start_mode mode, int memory_fd, const struct buf *state,
                struct message_fds *fds, struct err *e)
{
    AUTO_FD int memory = fcntl(memory_fd, F_DUPFD_CLOEXEC, 0);
    if (memory < 0)
        return err_sys(e, "holding a VM's memory");
    if (launch(&m->supervisor, mode, memory, fds, e) < 0)
        return err_code(e);
    if (monitor_load(fds->fd[MONITOR], state, clock_steady_ms() + BOOT_TIMEOUT_MS, e) == 0) {
        m->memory_file = fd_take(&memory);
        return 0;
    }
    message_fds_close(fds);
    if (m->supervisor.killed)
        return err_set(e, -ECANCELED, "the machine was killed");
    struct err later;
    supervisor_ask(&m->supervisor, REQUEST_REWIND, &later);
    if (supervisor_take_crash(&m->supervisor, &later))
        err_prefix(e, "%s", later.text);
    return e->code = -EMEDIUMTYPE;
}

static int resume(struct machine *m, struct message_fds *fds, struct err *e)
{
    AUTO(saved_vm_close) struct saved_vm saved = NO_SAVED_VM;
    AUTO_BUF struct buf state = {0};
    if (saved_vms_get(m->runtime->driver_state, m->project, &m->shape, &m->supervisor.killed,
                      &saved, e) < 0 ||
        file_read_fd(saved.state_fd, MONITOR_MAX_STATE, &state, e) < 0)
        return err_code(e);
    int result = load(m, START_RESUMED, saved.memory_fd, &state, fds, e);
    if (result == 0)
        monitor_continue(fds->fd[MONITOR]);
    if (result != -EMEDIUMTYPE)
        return result;
    err_prefix(e, "resuming a saved VM");
    saved_vms_reject(m->runtime->driver_state, m->project, &m->shape, e);
    return err_code(e);
}

static int boot_cold(struct machine *m, struct message_fds *fds, struct err *e)
{
    if (launch(&m->supervisor, START_COLD, -1, fds, e) < 0 ||
        await_boot(m->runtime, fds->fd[CHANNEL], e) < 0)
        return err_code(e);
    return monitor_greet(fds->fd[MONITOR], clock_steady_ms() + BOOT_TIMEOUT_MS, e);
}

/* Resumes the project's saved VM if it can, and else boots one. */
static int start(struct machine *m, int *channel_fd, struct err *e)
{
    AUTO(message_fds_close) struct message_fds fds = {0};
    if (describe_host(m->runtime, &m->model, e) < 0)
        return err_code(e);
    if (m->runtime->driver_state && resume(m, &fds, e) < 0) {
        if (m->supervisor.killed)
            return err_code(e);
        log_warning("booting %s cold: %s", m->boot.hostname, e->text);
    }
    if (fds.count == 0 && boot_cold(m, &fds, e) < 0)
        return err_wrap(e, "starting a VM");
    struct boot_config boot = m->boot;
    boot.wall_ms = clock_wall_ms();
    random_fill(boot.entropy, sizeof boot.entropy);
    if (message_send(fds.fd[CHANNEL], &boot, sizeof boot, NULL, e) < 0)
        return err_wrap(e, "giving a VM its boot configuration");
    *channel_fd = fd_take(&fds.fd[CHANNEL]);
    m->monitor = fd_take(&fds.fd[MONITOR]);
    return 0;
}

static int restore(struct machine *m, int memory_fd, const struct buf *devices, int *channel_fd,
                   struct err *e)
{
    AUTO(message_fds_close) struct message_fds fds = {0};
    if (describe_host(m->runtime, &m->model, e) < 0 ||
        load(m, START_RESTORED, memory_fd, devices, &fds, e) < 0)
        return err_code(e);
    *channel_fd = fd_take(&fds.fd[CHANNEL]);
    m->monitor = fd_take(&fds.fd[MONITOR]);
    return 0;
}

static int pause_vm(struct machine *m, struct buf *devices, struct err *e)
{
    return monitor_pause(m->monitor, MACHINE_MAX_DEVICE_STATE, devices,
                         clock_steady_ms() + PAUSE_TIMEOUT_MS, e);
}

static void unpause(struct machine *m)
{
    monitor_continue(m->monitor);
}

const struct runtime_driver qemu_driver = {
    .id = DRIVER_QEMU,
    .can_accelerate = has_kvm,
    .traits = traits,
    .check_host = host_check_vm,
    .name_program = name_program,
    .open_programs = open_programs,
    .start = start,
    .describe_host = describe_host,
    .restore = restore,
    .pause = pause_vm,
    .unpause = unpause,
    .activate = activate,
    .forget_project = forget_project,
    .close = close_saved_vms,
};
