#include "runtime/runtime.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

#include "base/file.h"
#include "base/io.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "disk/shared_memory.h"
#include "net/network.h"
#include "runtime/driver.h"

DEFINE_DROP(struct runtime *, runtime_close)

/* The drivers, in the order in which they are picked. */
static const struct runtime_driver *const drivers[] = {&qemu_driver, &container_driver,
                                                       &firecracker_driver};

static const struct runtime_traits *traits_here(const struct runtime_driver *driver)
{
    return driver->traits(driver->can_accelerate && driver->can_accelerate());
}

/* With no name, returns the first driver that works here without emulation, or else the first. */
static const struct runtime_driver *find_driver(struct runtime_choice wanted, struct err *e)
{
    const char *vmm = wanted.vmm ? wanted.vmm : "qemu";
    const char *name = wanted.name || text_equal(vmm, "qemu") ? wanted.name : "vm";
    for (size_t i = 0; i < COUNT_OF(drivers); i++) {
        const struct runtime_traits *traits = traits_here(drivers[i]);
        if (traits->vmm ? !text_equal(traits->vmm, vmm) : !text_equal(vmm, "qemu"))
            continue;
        if (name ? text_equal(name, traits->name)
                 : !traits->emulated && drivers[i]->check_host(e) == 0)
            return drivers[i];
    }
    if (!name)
        return drivers[0];
    (void)err_set(e, -EINVAL,
                  "--runtime is vm or container, and a vm's --vmm is qemu or firecracker");
    return NULL;
}

int runtime_choose(struct runtime_choice wanted, struct runtime_traits *out, struct err *e)
{
    const struct runtime_driver *driver = find_driver(wanted, e);
    if (!driver)
        return err_code(e);
    *out = *traits_here(driver);
    return driver->check_host(e);
}

int runtime_name_program(struct runtime_choice wanted, char out[static PATH_MAX], struct err *e)
{
    const struct runtime_driver *driver = find_driver(wanted, e);
    return driver ? driver->name_program(out, e) : err_code(e);
}

static int share_deadline(struct runtime *runtime, struct err *e)
{
    int fd = runtime->deadline_fd = shared_memory_make("deadline", sizeof *runtime->deadline, e);
    if (fd < 0 || !(runtime->deadline = shared_memory_map(fd, sizeof *runtime->deadline, e)))
        return err_code(e);
    fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    return fd < 0 ? err_sys(e, "sharing the deadline") : fd;
}

static int write_command(const char *const *words, struct err *e)
{
    AUTO_FD int fd = memfd_create("command", MFD_CLOEXEC);
    int result = fd;
    for (; result >= 0 && words && *words; words++)
        result = io_write(fd, *words, strlen(*words) + 1);
    if (result < 0 || lseek(fd, 0, SEEK_SET) < 0)
        return err_sys(e, "writing down the daemon's command line");
    return fd_take(&fd);
}

static int start_launcher(struct runtime *runtime, const struct runtime_options *options,
                          struct err *e)
{
    struct launcher_setup setup = {.version = LAUNCHER_VERSION,
                                   .driver = runtime->driver->id,
                                   .running_daemon = options->daemon,
                                   .respawner = options->respawner,
                                   .daemon_uid = options->daemon_uid,
                                   .daemon_gid = options->daemon_gid,
                                   .kvm = runtime->traits.hardware_isolation,
                                   .network = runtime->traits.network};
    AUTO(message_fds_close)
    struct message_fds fds = {.fd = {-1, -1, -1}, .count = SETUP_PROGRAMS};
    AUTO_FD int agent = -1;
    if ((fds.fd[SETUP_RUNTIME_DIR] = dir_open(runtime->dir_fd, ".", e)) < 0 ||
        (fds.fd[SETUP_DEADLINE] = share_deadline(runtime, e)) < 0 ||
        (fds.fd[SETUP_COMMAND] = write_command(options->command, e)) < 0 ||
        (agent = process_open_sibling("firsthand-agent", e)) < 0 ||
        runtime->driver->open_programs(&agent, &fds, e) < 0 ||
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

/* `out` is the caller's to close, after a failure too. */
static int make_runtime(const struct runtime_options *options, const struct runtime_driver *driver,
                        const struct runtime_traits *traits, struct runtime **out, struct err *e)
{
    struct runtime *runtime = *out = malloc(sizeof *runtime);
    if (!runtime)
        return err_no_memory(e);
    *runtime = (struct runtime){.driver = driver,
                                .traits = *traits,
                                .launcher.socket = -1,
                                .dir_fd = -1,
                                .deadline_fd = -1,
                                .unattended_ms = options->unattended_ms,
                                .spare_count = options->spares,
                                .cold_boots = options->cold_boots};
    const char *timeout = getenv("FIRSTHAND_GUEST_PATIENCE");
    if (timeout && duration_parse(timeout, &runtime->traits.timeout_ms, e) < 0)
        return err_wrap(e, "FIRSTHAND_GUEST_PATIENCE");
    runtime->dir_fd = dir_make(options->data_dir_fd, "runtime", e);
    return runtime->dir_fd < 0 ? err_code(e) : 0;
}

int runtime_open(const struct runtime_options *options, struct runtime **out, struct err *e)
{
    AUTO(runtime_close_drop) struct runtime *runtime = NULL;
    const struct runtime_driver *driver = find_driver(options->wanted, e);
    if (!driver || driver->check_host(e) < 0 ||
        make_runtime(options, driver, traits_here(driver), &runtime, e) < 0)
        return err_code(e);
    runtime->traits.network = !options->no_network && can_give_network();
    if (geteuid() == 0 && fchown(runtime->dir_fd, options->daemon_uid, options->daemon_gid) < 0)
        return err_sys(e, "giving runtime/ to the daemon's user");
    if (start_launcher(runtime, options, e) < 0)
        return err_wrap(e, "starting the %s runtime", runtime->traits.name);
    *out = TAKE(runtime);
    return 0;
}

enum { HANDOVER_SOCKET, HANDOVER_PIDFD, HANDOVER_DEADLINE };

void runtime_hand_over(struct runtime *runtime, struct runtime_handover *out,
                       struct message_fds *fds)
{
    *out = (struct runtime_handover){runtime->driver->id, runtime->traits.hardware_isolation,
                                     runtime->traits.network, runtime->launcher.process.pid};
    *fds = (struct message_fds){{[HANDOVER_SOCKET] = fd_take(&runtime->launcher.socket),
                                 [HANDOVER_PIDFD] = runtime->launcher.process.pidfd,
                                 [HANDOVER_DEADLINE] = fd_take(&runtime->deadline_fd)},
                                RUNTIME_HANDOVER_FDS};
    runtime->launcher.process = (struct process){0};
    runtime_close(runtime);
}

int runtime_inherit(const struct runtime_options *options, const struct runtime_handover *handover,
                    struct message_fds *fds, struct runtime **out, struct err *e)
{
    AUTO(runtime_close_drop) struct runtime *runtime = NULL;
    const struct runtime_driver *driver = NULL;
    for (size_t i = 0; i < COUNT_OF(drivers); i++)
        driver = drivers[i]->id == handover->driver ? drivers[i] : driver;
    if (!driver || fds->count != RUNTIME_HANDOVER_FDS)
        return err_set(e, -EPROTO, "the runtime was handed over by another build");
    if (make_runtime(options, driver, driver->traits(handover->accelerated), &runtime, e) < 0)
        return err_code(e);
    runtime->traits.network = handover->network;
    runtime->launcher =
        launcher_inherit((struct process){handover->launcher, fd_take(&fds->fd[HANDOVER_PIDFD])},
                         fd_take(&fds->fd[HANDOVER_SOCKET]));
    runtime->deadline_fd = fd_take(&fds->fd[HANDOVER_DEADLINE]);
    runtime->deadline = shared_memory_map(runtime->deadline_fd, sizeof *runtime->deadline, e);
    if (!runtime->deadline)
        return err_code(e);
    *out = TAKE(runtime);
    return 0;
}

int runtime_activate(struct runtime *runtime, struct err *e)
{
    if (runtime->driver->activate && runtime->driver->activate(runtime, e) < 0)
        return err_code(e);
    return spares_start(&runtime->launcher, runtime->spare_count, &runtime->spares, e);
}

void runtime_close(struct runtime *runtime)
{
    if (runtime->driver_state)
        runtime->driver->close(runtime->driver_state);
    if (runtime->spares)
        spares_stop(runtime->spares);
    launcher_stop(&runtime->launcher);
    if (runtime->deadline)
        munmap((void *)runtime->deadline, sizeof *runtime->deadline);
    fd_drop(&runtime->deadline_fd);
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

int runtime_run_command(struct runtime *runtime, struct err *e)
{
    return launcher_ask(&runtime->launcher, LAUNCHER_RUN, e);
}

int runtime_describe_host(const struct runtime *runtime, struct host_model *out, struct err *e)
{
    return runtime->driver->describe_host(runtime, out, e);
}

int runtime_mount(struct runtime *runtime, int *mount_fd, int *fuse_fd, struct err *e)
{
    AUTO(message_fds_close) struct message_fds fds = {0};
    AUTO_FD int socket = launcher_ask(&runtime->launcher, LAUNCHER_MOUNT, e);
    if (socket < 0 || launcher_await(&runtime->launcher, socket, &fds, e) < 0)
        return err_code(e);
    if (fds.count != 2)
        return err_set(e, -EPROTO, "the launcher gave no mount");
    *mount_fd = fd_take(&fds.fd[0]);
    *fuse_fd = fd_take(&fds.fd[1]);
    return 0;
}

void runtime_forget_project(struct runtime *runtime, const char *project)
{
    if (runtime->driver_state)
        runtime->driver->forget_project(runtime->driver_state, project);
}
