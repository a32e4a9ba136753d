/* driver.c: the daemon's half of the container driver. The launcher's half is container.c. */
#include "runtime/driver.h"

#include "base/clock.h"
#include "runtime/host.h"

static const struct runtime_traits *traits(bool accelerated)
{
    static const struct runtime_traits container = {
        .name = "container",
        .explanation = "sandboxes are containers that share the host's kernel, so a flaw in that "
                       "kernel can let one tenant reach another",
        .host_freezes_disks = true,
        .timeout_ms = 30 * SECOND_MS,
    };
    return &container;
}

static int open_programs(int *agent_fd, struct message_fds *fds, struct err *e)
{
    fds->fd[fds->count++] = fd_take(agent_fd);
    return 0;
}

static int start(struct machine *m, int *channel_fd, struct err *e)
{
    struct supervisor_call call = {.request = {.type = REQUEST_START, .boot = m->boot},
                                   .wanted_fds = 1};
    if (supervisor_call(&m->supervisor, &call, e) < 0)
        return err_wrap(e, "starting a container");
    *channel_fd = call.received.fd[0];
    return 0;
}

const struct runtime_driver container_driver = {
    .id = DRIVER_CONTAINER,
    .traits = traits,
    .check_host = host_check_container,
    .name_program = host_find_oci_runtime,
    .open_programs = open_programs,
    .start = start,
};
