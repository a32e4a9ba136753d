#include "runtime/runtime.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "net/network.h"
#include "runtime/guest_kernel.h"
#include "runtime/host.h"
#include "runtime/saved_vms.h"
#include "runtime/vm.h"

DEFINE_DROP(struct runtime *, runtime_close)

static const struct runtime_traits container = {
    .name = "container",
    .host_freezes_disks = true,
    .explanation = "sandboxes are containers that share the host's kernel, so a flaw in that "
                   "kernel can let one tenant reach another",
    .timeout_ms = 30 * SECOND_MS,
};

static const struct runtime_traits vm = {
    .name = "vm",
    .explanation = "each sandbox is a microVM under KVM, with a kernel of its own",
    .own_kernel = true,
    .guest_writes_disks = true,
    .hardware_isolation = true,
    .timeout_ms = 30 * SECOND_MS,
};

static const struct runtime_traits emulated_vm = {
    .name = "vm",
    .explanation = "there is no KVM here, so each sandbox is an emulated microVM: that is slow, "
                   "is no security boundary, and is meant for development",
    .own_kernel = true,
    .guest_writes_disks = true,
    .timeout_ms = 2 * MINUTE_MS,
};

int runtime_choose(const char *wanted, struct runtime_traits *out, struct err *e)
{
    struct err lack;
    if (wanted && !text_equal(wanted, "vm") && !text_equal(wanted, "container"))
        return err_set(e, -EINVAL, "there is no runtime '%s'; choose vm or container", wanted);
    bool kvm = host_check_kvm(&lack) == 0;
    bool use_container =
        wanted ? text_equal(wanted, "container")
               : !(kvm && host_check_vm(&lack) == 0) && host_check_container(&lack) == 0;
    *out = use_container ? container : kvm ? vm : emulated_vm;
    return use_container ? host_check_container(e) : host_check_vm(e);
}

static int share_deadline(struct runtime *runtime, struct err *e)
{
    size_t size = sizeof *runtime->deadline;
    AUTO_FD int fd = memfd_create("deadline", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0 || ftruncate(fd, (off_t)size) < 0 || fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK) < 0)
        return err_sys(e, "making memory to share with the launcher");
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED)
        return err_sys(e, "mapping memory to share with the launcher");
    runtime->deadline = memory;
    return fd_take(&fd);
}

/* Only `firsthand vm prepare` downloads a kernel; one that is installed can be taken at once. */
static int open_programs(const struct runtime *runtime, struct message_fds *fds, struct err *e)
{
    AUTO_FD int agent = process_open_sibling("firsthand-agent", e);
    if (agent < 0)
        return agent;
    if (!runtime->traits.own_kernel) {
        fds->fd[SETUP_PROGRAM] = fd_take(&agent);
        fds->count = SETUP_PROGRAM + 1;
        return 0;
    }
    struct guest_kernel kernel;
    if (guest_kernel_prepare(KERNEL_INSTALLED, false, &kernel, e) < 0 &&
        guest_kernel_find(&kernel, e) < 0)
        return err_code(e);
    return guest_kernel_load(&kernel, agent, &fds->fd[SETUP_PROGRAM], &fds->fd[SETUP_INITRAMFS], e);
}

static int start_launcher(struct runtime *runtime, const struct runtime_options *options,
                          struct err *e)
{
    struct launcher_setup setup = {.kind = runtime->traits.own_kernel ? KIND_VM : KIND_CONTAINER,
                                   .daemon_uid = options->daemon_uid,
                                   .daemon_gid = options->daemon_gid,
                                   .kvm = runtime->traits.hardware_isolation,
                                   .network = runtime->traits.network};
    AUTO(message_fds_close)
    struct message_fds fds = {.fd = {-1, -1, -1, -1}, .count = SETUP_INITRAMFS + 1};
    if ((fds.fd[SETUP_RUNTIME_DIR] = dir_open(runtime->dir_fd, ".", e)) < 0 ||
        (fds.fd[SETUP_DEADLINE] = share_deadline(runtime, e)) < 0 ||
        open_programs(runtime, &fds, e) < 0 ||
        network_config_parse(options->open_ranges, options->closed_ranges, options->resolver,
                             &setup.network_config, e) < 0)
        return err_code(e);
    return launcher_start(&setup, &fds, &runtime->launcher, e);
}

static bool can_give_network(void)
{
    struct err lack;
    if (network_probe(&lack) == 0)
        return true;
    log_warning("sandboxes get no network: %s", lack.text);
    return false;
}

int runtime_open(const struct runtime_options *options, struct runtime **out, struct err *e)
{
    AUTO(runtime_close_drop) struct runtime *runtime = malloc(sizeof *runtime);
    if (!runtime)
        return err_no_memory(e);
    *runtime =
        (struct runtime){.launcher.socket = -1, .dir_fd = -1, .spare_count = options->spares};
    if (runtime_choose(options->wanted, &runtime->traits, e) < 0)
        return err_code(e);
    runtime->traits.network = !options->no_network && can_give_network();
    const char *timeout = getenv("FIRSTHAND_GUEST_PATIENCE");
    if (timeout && duration_parse(timeout, &runtime->traits.timeout_ms, e) < 0)
        return err_wrap(e, "FIRSTHAND_GUEST_PATIENCE");
    runtime->saves_vms = runtime->traits.own_kernel && !options->cold_boots;
    runtime->dir_fd = dir_make(options->data_dir_fd, "runtime", e);
    if (runtime->dir_fd < 0)
        return err_code(e);
    if (geteuid() == 0 && fchown(runtime->dir_fd, options->daemon_uid, options->daemon_gid) < 0)
        return err_sys(e, "giving runtime/ to the daemon's user");
    if (start_launcher(runtime, options, e) < 0)
        return err_wrap(e, "starting the %s runtime", runtime->traits.name);
    *out = TAKE(runtime);
    return 0;
}

int runtime_activate(struct runtime *runtime, struct err *e)
{
    if (runtime->saves_vms && vm_activate(runtime, e) < 0)
        return err_code(e);
    return spares_start(&runtime->launcher, runtime->spare_count, &runtime->spares, e);
}

void runtime_close(struct runtime *runtime)
{
    if (runtime->saved_vms)
        saved_vms_close(runtime->saved_vms);
    if (runtime->spares)
        spares_stop(runtime->spares);
    launcher_stop(&runtime->launcher);
    if (runtime->deadline)
        munmap((void *)runtime->deadline, sizeof *runtime->deadline);
    fd_drop(&runtime->dir_fd);
    free(runtime);
}

const struct runtime_traits *runtime_traits(const struct runtime *runtime)
{
    return &runtime->traits;
}

bool runtime_is_alive(struct runtime *runtime)
{
    return link_is_up(runtime->launcher.socket);
}

void runtime_renew_lease(struct runtime *runtime, int64_t steady_deadline_ms)
{
    *runtime->deadline = steady_deadline_ms;
}

void runtime_forget_project(struct runtime *runtime, const char *project)
{
    if (runtime->saved_vms)
        saved_vms_forget(runtime->saved_vms, project);
}
