/* qemu_driver.c: the daemon's half of the QEMU driver. The launcher's half is qemu.c. */
#include "base/clock.h"
#include "base/text.h"
#include "runtime/host.h"
#include "runtime/vm/monitor.h"
#include "runtime/vm/vmm.h"

static bool has_kvm(void)
{
    struct err lack;
    return host_check_kvm(&lack) == 0;
}

static const struct runtime_traits *traits(bool accelerated)
{
    static const struct runtime_traits under_kvm = {
        .name = "vm",
        .vmm = "qemu",
        .explanation = "each sandbox is a microVM under KVM, with a kernel of its own",
        .guest_writes_disks = true,
        .saves_memory = true,
        .hardware_isolation = true,
        .timeout_ms = 30 * SECOND_MS,
    };
    static const struct runtime_traits emulated = {
        .name = "vm",
        .vmm = "qemu",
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

static int open_programs(int *agent_fd, struct message_fds *fds, struct err *e)
{
    return vm_open_kernel(KERNEL_AS_PACKAGED, *agent_fd, fds, e);
}

/* Saving begins with a greeting of its own. */
static int boot(struct vm *vm, struct err *e)
{
    if (vm_await_agent(vm, e) < 0)
        return err_code(e);
    return vm->shape->blank ? 0
                            : monitor_greet(vm->monitor, clock_steady_ms() + VM_BOOT_TIMEOUT_MS, e);
}

static int save(struct vm *vm, const struct saved_vm *into, struct err *e)
{
    return monitor_save(vm->monitor, into->state_fd, clock_steady_ms() + VM_BOOT_TIMEOUT_MS, e);
}

static int load(struct vm *vm, const struct buf *state, struct err *e)
{
    return monitor_load(vm->monitor, state, clock_steady_ms() + VM_BOOT_TIMEOUT_MS, e);
}

static int resume(struct vm *vm, struct err *e)
{
    monitor_continue(vm->monitor);
    return 0;
}

static int open_memory(struct machine *m, struct machine_memory *out, struct err *e)
{
    struct supervisor_call call = {.request.type = REQUEST_MEMORY, .wanted_fds = 2};
    if (supervisor_call(&m->supervisor, &call, e) < 0)
        return err_code(e);
    out->page_map = call.received.fd[0];
    out->pages = call.received.fd[1];
    out->address = call.reply.memory_address;
    return 0;
}

static int pause_vm(struct machine *m, struct buf *devices, struct err *e)
{
    return monitor_pause(m->monitor, MACHINE_MAX_DEVICE_STATE, devices,
                         clock_steady_ms() + VM_PAUSE_TIMEOUT_MS, e);
}

static void unpause(struct machine *m)
{
    monitor_continue(m->monitor);
}

static const struct vmm qemu = {
    .name = "qemu",
    .version_follows = "QEMU emulator version ",
    .devices_version = 1,
    .find = host_find_qemu,
    .boot = boot,
    .save = save,
    .load = load,
    .resume = resume,
};

const struct runtime_driver qemu_driver = {
    .id = DRIVER_QEMU,
    .can_accelerate = has_kvm,
    .traits = traits,
    .check_host = host_check_qemu,
    .name_program = name_program,
    .open_programs = open_programs,
    .start = vm_start,
    .vmm = &qemu,
    .describe_host = vm_describe_host,
    .restore = vm_restore,
    .open_memory = open_memory,
    .pause = pause_vm,
    .unpause = unpause,
    .recover = unpause,
    .activate = vm_activate,
    .forget_project = vm_forget_project,
    .close = vm_close,
};
