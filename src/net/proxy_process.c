#include "net/proxy_process.h"

#include <fcntl.h>
#include <poll.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/message.h"

#define UPDATE_TIMEOUT_MS (3 * SECOND_MS)

static int send_files(struct proxy_process *proxy, struct err *e)
{
    const struct message_fds fds = {{proxy->files.settings, proxy->files.authorities}, 2};
    proxy->replies_due++;
    return message_send(proxy->socket, "", 1, &fds, e);
}

int proxy_process_start(struct proxy_process *proxy, const struct helper_setting *helpers,
                        const struct gateway *gateway, struct err *e)
{
    const struct proxy_setup setup = {helpers->uid, helpers->gid};
    int ends[2];
    if (message_pair(ends, e) < 0)
        return err_code(e);
    AUTO_FD int theirs = ends[1];
    proxy->socket = ends[0];
    proxy->replies_due = 0;
    if (fcntl(proxy->socket, F_SETFL, O_NONBLOCK) < 0)
        return err_sys(e, "preparing the proxy's socket");
    if (message_send(proxy->socket, &setup, sizeof setup, NULL, e) < 0 || send_files(proxy, e) < 0)
        return err_code(e);
    return helper_start_proxy(helpers, gateway, theirs, &proxy->process, e);
}

int proxy_process_set_files(struct proxy_process *proxy, const struct proxy_files *files,
                            struct err *e)
{
    fd_drop(&proxy->files.settings);
    fd_drop(&proxy->files.authorities);
    if (!files)
        return 0;
    proxy->files = (struct proxy_files){fcntl(files->settings, F_DUPFD_CLOEXEC, 0),
                                        fcntl(files->authorities, F_DUPFD_CLOEXEC, 0)};
    return proxy->files.settings < 0 || proxy->files.authorities < 0
               ? err_sys(e, "keeping the proxy's settings")
               : 0;
}

int proxy_process_update(struct proxy_process *proxy, struct err *e)
{
    int64_t deadline = clock_steady_ms() + UPDATE_TIMEOUT_MS;
    if (send_files(proxy, e) < 0)
        return err_code(e);
    for (char reply; proxy->replies_due > 0; proxy->replies_due--) {
        if (io_wait(proxy->socket, POLLIN, deadline) < 0)
            return err_sys(e, "waiting for the proxy");
        if (message_receive(proxy->socket, &reply, 1, NULL, e) < 0)
            return err_code(e);
    }
    return 0;
}

void proxy_process_end(struct proxy_process *proxy)
{
    process_end(&proxy->process);
    fd_drop(&proxy->socket);
}
