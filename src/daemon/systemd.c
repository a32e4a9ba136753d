#include "daemon/systemd.h"

#include <stddef.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/scope.h"
#include "base/text.h"

int systemd_connect(void)
{
    const char *path = getenv("NOTIFY_SOCKET");
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (!path || !TEXT_COPY(address.sun_path, path))
        return -1;
    if (path[0] == '@')
        address.sun_path[0] = '\0';
    socklen_t length = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(path));
    AUTO_FD int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    unsetenv("NOTIFY_SOCKET");
    return fd >= 0 && connect(fd, (struct sockaddr *)&address, length) == 0 ? fd_take(&fd) : -1;
}

void systemd_notify(int fd, const char *state)
{
    if (fd >= 0)
        send(fd, state, strlen(state), MSG_NOSIGNAL);
}
