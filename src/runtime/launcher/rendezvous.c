#include "runtime/launcher/rendezvous.h"

#include <fcntl.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/file.h"
#include "base/text.h"
#include "runtime/launcher/kernel_file.h"

#define RENDEZVOUS_DIR RUN_DIR "/machines"

enum { BACKLOG = 16 };

int rendezvous_open(struct launcher *launcher, struct err *e)
{
    if (!launcher->privileged) {
        launcher->rendezvous_fd = launcher->runtime_dir_fd;
        return 0;
    }
    if ((mkdir(RENDEZVOUS_DIR, 0700) < 0 && errno != EEXIST) ||
        (launcher->rendezvous_fd = open(RENDEZVOUS_DIR, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        return err_sys(e, "opening " RENDEZVOUS_DIR);
    return 0;
}

/* The path goes through the descriptor, since a socket's path may be only 107 bytes long. */
static struct sockaddr_un address_of(const struct launcher *launcher, pid_t supervisor)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    TEXT_FORMAT(address.sun_path, "/proc/self/fd/%d/%s-%d", launcher->rendezvous_fd,
                launcher->owner, supervisor);
    return address;
}

/*
 * A socket can be connected to only while its supervisor lives, so the pid is then still that
 * one's.
 */
static int connect_to(const struct launcher *launcher, pid_t supervisor)
{
    struct sockaddr_un address = address_of(launcher, supervisor);
    AUTO_FD int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof address) < 0 ||
        fcntl(fd, F_SETFL, 0) < 0)
        return -errno;
    return fd_take(&fd);
}

struct listing {
    const struct launcher *launcher;
    int socket;
};

static int offer(void *context, int dir_fd, const char *name, struct err *e)
{
    const struct listing *listing = context;
    const char *rest = text_after(name, listing->launcher->owner);
    uint64_t pid;
    if (!rest || *rest != '-' || !text_to_u64(rest + 1, &pid))
        return 0;
    AUTO(message_fds_close) struct message_fds fds = {{-1, pidfd_open((pid_t)pid, 0)}, 2};
    fds.fd[0] = connect_to(listing->launcher, (pid_t)pid);
    if (fds.fd[0] == -ECONNREFUSED)
        unlinkat(dir_fd, name, 0);
    if (fds.fd[0] < 0 || fds.fd[1] < 0)
        return 0;
    return message_send(listing->socket, &(struct supervisor_reply){0},
                        sizeof(struct supervisor_reply), &fds, e);
}

int rendezvous_list(const struct launcher *launcher, int socket)
{
    struct err e;
    struct supervisor_reply last = {
        .code = dir_each(launcher->rendezvous_fd, offer, &(struct listing){launcher, socket}, &e)};
    if (last.code < 0)
        TEXT_COPY(last.text, e.text);
    return message_send(socket, &last, sizeof last, NULL, &e) < 0;
}

bool rendezvous_names(const struct launcher *launcher, int pidfd)
{
    AUTO_FD int fd = connect_to(launcher, kernel_file_pid_of(pidfd));
    return fd >= 0;
}

void rendezvous_init(struct rendezvous *rendezvous)
{
    *rendezvous = (struct rendezvous){.pid = (pid_t)kernel_file_number("/proc/self", "stat", "", 0),
                                      .listener = -1};
}

int rendezvous_listen(const struct launcher *launcher, struct rendezvous *rendezvous, struct err *e)
{
    struct sockaddr_un address = address_of(launcher, rendezvous->pid);
    if (rendezvous->listener >= 0)
        return 0;
    unlink(address.sun_path);
    AUTO_FD int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) < 0 ||
        listen(fd, BACKLOG) < 0)
        return err_sys(e, "listening for the next daemon");
    rendezvous->listener = fd_take(&fd);
    return 0;
}

bool rendezvous_accept(const struct rendezvous *rendezvous, int socket)
{
    struct err gone;
    const uint32_t version = LAUNCHER_VERSION;
    AUTO_FD int fd = accept4(rendezvous->listener, NULL, NULL, SOCK_CLOEXEC);
    return fd >= 0 && message_send(fd, &version, sizeof version, NULL, &gone) == 0 &&
           dup3(fd, socket, O_CLOEXEC) >= 0;
}

bool rendezvous_can_be_found(const struct launcher *launcher)
{
    struct stat directory;
    return fstat(launcher->runtime_dir_fd, &directory) < 0 || directory.st_nlink > 0;
}

void rendezvous_close(const struct launcher *launcher, struct rendezvous *rendezvous)
{
    if (rendezvous->listener >= 0)
        unlink(address_of(launcher, rendezvous->pid).sun_path);
    fd_drop(&rendezvous->listener);
}
