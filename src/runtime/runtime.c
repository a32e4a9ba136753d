#include "runtime/runtime.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "runtime/host.h"
#include "runtime/state.h"

DEFINE_DROP(struct runtime *, runtime_close)

static const struct runtime_traits container = {
    .name = "container",
    .explanation = "sandboxes are containers that share the host's kernel, so a flaw in that "
                   "kernel can let one tenant reach another",
    .patience_ms = 30 * SECOND_MS,
};

static int choose(const char *wanted, struct runtime_traits *out, struct err *e)
{
    *out = container;
    if (wanted && !text_equal(wanted, "container"))
        return err_set(e, -EINVAL, "there is no runtime '%s'; choose container", wanted);
    return host_check_container(e);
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

static int start_launcher(struct runtime *runtime, const struct runtime_options *options,
                          struct err *e)
{
    struct launcher_setup setup = {.kind = KIND_CONTAINER,
                                   .daemon_uid = options->daemon_uid,
                                   .daemon_gid = options->daemon_gid};
    AUTO_FD int agent = process_open_sibling("firsthand-agent", e);
    if (agent < 0)
        return agent;
    AUTO_FD int deadline = share_deadline(runtime, e);
    if (deadline < 0)
        return deadline;
    struct message_fds fds = {.fd = {runtime->dir_fd, deadline, agent}, .count = 3};
    return launcher_start(&setup, &fds, &runtime->launcher, e);
}

int runtime_open(const struct runtime_options *options, struct runtime **out, struct err *e)
{
    AUTO(runtime_close_drop) struct runtime *runtime = malloc(sizeof *runtime);
    if (!runtime)
        return err_no_memory(e);
    *runtime =
        (struct runtime){.launcher.socket = -1, .dir_fd = -1, .spare_count = options->spares};
    if (choose(options->wanted, &runtime->traits, e) < 0)
        return err_code(e);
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
    return spares_start(&runtime->launcher, runtime->spare_count, &runtime->spares, e);
}

void runtime_close(struct runtime *runtime)
{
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
}
