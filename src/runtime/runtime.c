#include "runtime/runtime.h"

#include <sys/mman.h>

#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "disk/shared_memory.h"
#include "net/network.h"
#include "runtime/driver.h"

DEFINE_DROP(struct runtime *, runtime_close)

/* The drivers, with the strongest isolation first. */
static const struct runtime_driver *const drivers[] = {&qemu_driver, &container_driver};

/* With no name, returns the first driver that works here without emulation, or else the first. */
static const struct runtime_driver *find_driver(const char *wanted, struct err *e)
{
    for (size_t i = 0; i < COUNT_OF(drivers); i++) {
        const struct runtime_traits *traits = drivers[i]->traits();
        if (wanted ? text_equal(wanted, traits->name)
                   : !traits->emulated && drivers[i]->check_host(e) == 0)
            return drivers[i];
    }
    if (!wanted)
        return drivers[0];
    (void)err_set(e, -EINVAL, "there is no runtime '%s'; choose vm or container", wanted);
    return NULL;
}

int runtime_choose(const char *wanted, struct runtime_traits *out, struct err *e)
{
    const struct runtime_driver *driver = find_driver(wanted, e);
    if (!driver)
        return err_code(e);
    *out = *driver->traits();
    return driver->check_host(e);
}

int runtime_name_program(const char *wanted, char out[static PATH_MAX], struct err *e)
{
    const struct runtime_driver *driver = find_driver(wanted, e);
    return driver ? driver->name_program(out, e) : err_code(e);
}

static int share_deadline(struct runtime *runtime, struct err *e)
{
    AUTO_FD int fd = shared_memory_make("deadline", sizeof *runtime->deadline, e);
    if (fd < 0 || !(runtime->deadline = shared_memory_map(fd, sizeof *runtime->deadline, e)))
        return err_code(e);
    return fd_take(&fd);
}

static int start_launcher(struct runtime *runtime, const struct runtime_options *options,
                          struct err *e)
{
    struct launcher_setup setup = {.driver = runtime->driver->id,
                                   .daemon_uid = options->daemon_uid,
                                   .daemon_gid = options->daemon_gid,
                                   .kvm = runtime->traits.hardware_isolation,
                                   .network = runtime->traits.network};
    AUTO(message_fds_close)
    struct message_fds fds = {.fd = {-1, -1}, .count = SETUP_PROGRAMS};
    AUTO_FD int agent = -1;
    if ((fds.fd[SETUP_RUNTIME_DIR] = dir_open(runtime->dir_fd, ".", e)) < 0 ||
        (fds.fd[SETUP_DEADLINE] = share_deadline(runtime, e)) < 0 ||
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

int runtime_open(const struct runtime_options *options, struct runtime **out, struct err *e)
{
    AUTO(runtime_close_drop) struct runtime *runtime = malloc(sizeof *runtime);
    if (!runtime)
        return err_no_memory(e);
    *runtime = (struct runtime){.launcher.socket = -1,
                                .dir_fd = -1,
                                .spare_count = options->spares,
                                .cold_boots = options->cold_boots};
    runtime->driver = find_driver(options->wanted, e);
    if (!runtime->driver || runtime->driver->check_host(e) < 0)
        return err_code(e);
    runtime->traits = *runtime->driver->traits();
    runtime->traits.network = !options->no_network && can_give_network();
    const char *timeout = getenv("FIRSTHAND_GUEST_PATIENCE");
    if (timeout && duration_parse(timeout, &runtime->traits.timeout_ms, e) < 0)
        return err_wrap(e, "FIRSTHAND_GUEST_PATIENCE");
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
    if (runtime->driver_state)
        runtime->driver->forget_project(runtime->driver_state, project);
}
