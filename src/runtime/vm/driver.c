/* driver.c: starts a VM from its project's saved one, from a snapshot's memory, or from nothing. */
#include "runtime/vm/vmm.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/io.h"
#include "base/log.h"
#include "runtime/vm/host_model.h"

#define SAVED_VM_CAPACITY 32
#define SAVED_VM_PROJECT_CAPACITY 8
#define SAVED_VM_PROJECT_BOOTS 2
#define SAVED_VM_IDLE_MS HOUR_MS
#define SAVED_VM_RETRY_MS (10 * MINUTE_MS)

static struct vm vm_on(struct supervisor_link *supervisor, const struct machine_shape *shape)
{
    return (struct vm){.supervisor = supervisor, .shape = shape, .monitor = -1, .channel = -1};
}

static void let_go(struct vm *vm)
{
    fd_drop(&vm->monitor);
    fd_drop(&vm->channel);
}

/* Only `firsthand vm prepare` downloads a kernel; one that is installed can be taken at once. */
int vm_open_kernel(enum kernel_form form, int agent_fd, struct message_fds *fds, struct err *e)
{
    struct guest_kernel kernel;
    if (guest_kernel_prepare(KERNEL_INSTALLED, false, &kernel, e) < 0 &&
        guest_kernel_find(&kernel, e) < 0)
        return err_code(e);
    if (guest_kernel_check_modules(&kernel, e) < 0) {
        /* Firecracker's channel needs one of those modules. */
        if (form == KERNEL_AS_ELF)
            return err_code(e);
        log_warning("%s", e->text);
    }
    return guest_kernel_load(&kernel, form, agent_fd, fds, e);
}

static int launch(const struct runtime *runtime, struct vm *vm, enum start_mode mode, int memory_fd,
                  struct err *e)
{
    struct message_fds memory = {.fd = {memory_fd}, .count = mode != START_COLD};
    struct supervisor_call call = {.request = {.type = REQUEST_START, .start_mode = mode},
                                   .fds = &memory,
                                   .wanted_fds = runtime->traits.reconnects ? 1 : 2};
    if (supervisor_call(vm->supervisor, &call, e) < 0)
        return err_code(e);
    vm->monitor = call.received.fd[0];
    vm->channel = call.received.count == 2 ? call.received.fd[1] : -1;
    vm->deadline = clock_steady_ms() + MAX(VM_BOOT_TIMEOUT_MS, runtime->traits.timeout_ms);
    return 0;
}

int vm_await_agent(const struct vm *vm, struct err *e)
{
    char waiting;
    if (io_wait(vm->channel, POLLIN, vm->deadline) < 0)
        return err_sys(e, "waiting for a VM to boot");
    /* The VM has not read its disk yet, so the code must not be one that blames the disk. */
    if (io_read(vm->channel, &waiting, sizeof waiting) < 0)
        return err_set(e, -EPIPE, "a VM ended while it booted; the log has its console");
    return 0;
}

static int boot_and_save(void *context, const struct machine_shape *shape,
                         const struct saved_vm *into, struct err *e)
{
    struct runtime *runtime = context;
    const struct vmm *vmm = runtime->driver->vmm;
    struct supervisor_call reserve = {.request = {.type = REQUEST_RESERVE, .shape = *shape}};
    reserve.request.shape.blank = true;
    AUTO(supervisor_close) struct supervisor_link supervisor = NO_SUPERVISOR;
    AUTO(let_go) struct vm vm = vm_on(&supervisor, &reserve.request.shape);
    if (spares_take(runtime->spares, &supervisor, e) < 0 ||
        supervisor_call(&supervisor, &reserve, e) < 0 ||
        launch(runtime, &vm, START_TO_SAVE, into->memory_fd, e) < 0 || vmm->boot(&vm, e) < 0 ||
        vmm->save(&vm, into, e) < 0) {
        supervisor_log_console(&supervisor, "a VM that was to be saved");
        return err_wrap(e, "saving a VM");
    }
    log_info("saved a VM with %u vCPUs and %u MiB", shape->vcpus, shape->memory_mb);
    return 0;
}

/* The driver's state is its saved VMs, so with cold boots it has none. */
int vm_activate(struct runtime *runtime, struct err *e)
{
    char program[PATH_MAX];
    if (runtime->cold_boots)
        return 0;
    if (runtime->driver->vmm->find(program, e) < 0)
        return err_wrap(e, "the daemon's user cannot run %s", runtime->driver->vmm->name);
    struct saved_vms_options options = {.dir_fd = runtime->dir_fd,
                                        .vmm = program,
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

void vm_forget_project(void *state, const char *project)
{
    saved_vms_forget(state, project);
}

void vm_close(void *state)
{
    saved_vms_close(state);
}

int vm_describe_host(const struct runtime *runtime, struct host_model *out, struct err *e)
{
    return host_model_describe(runtime->driver->vmm, runtime->traits.hardware_isolation, out, e);
}

/*
 * Starts a VM on a private copy of `memory_fd`. A saved VM then runs, and a snapshot's is paused.
 * After a failure the supervisor is rewound, if it can be, so that the VM can be started in another
 * way. -EMEDIUMTYPE says that the VMM did not take the state.
 */
static int load(struct machine *m, struct vm *vm, enum start_mode mode, int memory_fd,
                const struct buf *state, struct err *e)
{
    const struct vmm *vmm = m->runtime->driver->vmm;
    AUTO_FD int memory = fcntl(memory_fd, F_DUPFD_CLOEXEC, 0);
    if (memory < 0)
        return err_sys(e, "holding a VM's memory");
    if (launch(m->runtime, vm, mode, memory, e) < 0)
        return err_code(e);
    if (vmm->load(vm, state, e) == 0 && (mode == START_RESTORED || vmm->resume(vm, e) == 0)) {
        m->memory_file = fd_take(&memory);
        return 0;
    }
    let_go(vm);
    if (m->supervisor.killed)
        return err_set(e, -ECANCELED, "the machine was killed");
    struct err later;
    supervisor_ask(&m->supervisor, REQUEST_REWIND, &later);
    if (supervisor_take_crash(&m->supervisor, &later))
        err_prefix(e, "%s", later.text);
    return e->code = -EMEDIUMTYPE;
}

static int resume(struct machine *m, struct vm *vm, struct err *e)
{
    AUTO(saved_vm_close) struct saved_vm saved = NO_SAVED_VM;
    AUTO_BUF struct buf state = {0};
    if (saved_vms_get(m->runtime->driver_state, m->project, &m->shape, &m->supervisor.killed,
                      &saved, e) < 0 ||
        file_read_fd(saved.state_fd, SAVED_VM_MAX_STATE, &state, e) < 0)
        return err_code(e);
    int result = load(m, vm, START_RESUMED, saved.memory_fd, &state, e);
    if (result != -EMEDIUMTYPE)
        return result;
    err_prefix(e, "resuming a saved VM");
    saved_vms_reject(m->runtime->driver_state, m->project, &m->shape, e);
    return err_code(e);
}

/* Resumes the project's saved VM if it can, and else boots one. */
int vm_start(struct machine *m, int *channel_fd, struct err *e)
{
    AUTO(let_go) struct vm vm = vm_on(&m->supervisor, &m->shape);
    if (vm_describe_host(m->runtime, &m->model, e) < 0)
        return err_code(e);
    if (m->runtime->driver_state && resume(m, &vm, e) < 0) {
        if (m->supervisor.killed)
            return err_code(e);
        log_warning("booting %s cold: %s", m->boot.hostname, e->text);
    }
    if (vm.monitor < 0 && (launch(m->runtime, &vm, START_COLD, -1, e) < 0 ||
                           m->runtime->driver->vmm->boot(&vm, e) < 0))
        return err_wrap(e, "starting a VM");
    struct boot_config boot = m->boot;
    boot.wall_ms = clock_wall_ms();
    random_fill(boot.entropy, sizeof boot.entropy);
    if (message_send(vm.channel, &boot, sizeof boot, NULL, e) < 0)
        return err_wrap(e, "giving a VM its boot configuration");
    *channel_fd = fd_take(&vm.channel);
    m->monitor = fd_take(&vm.monitor);
    return 0;
}

int vm_restore(struct machine *m, int memory_fd, const struct buf *devices, int *channel_fd,
               struct err *e)
{
    AUTO(let_go) struct vm vm = vm_on(&m->supervisor, &m->shape);
    if (vm_describe_host(m->runtime, &m->model, e) < 0 ||
        load(m, &vm, START_RESTORED, memory_fd, devices, e) < 0)
        return err_code(e);
    *channel_fd = fd_take(&vm.channel);
    m->monitor = fd_take(&vm.monitor);
    return 0;
}
