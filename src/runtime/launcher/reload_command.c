#include "runtime/launcher/reload_command.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <string.h>

#include "base/file.h"
#include "base/log.h"
#include "base/units.h"

#define MAX_COMMAND_BYTES (4 * MIB)
#define COMMAND_SOCKET_FD 3

static struct buf words;
static int directory, mounts;

int reload_command_keep(int command_fd, struct err *e)
{
    directory = open(".", O_PATH | O_CLOEXEC);
    mounts = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC);
    if (mounts < 0)
        return err_sys(e, "holding the daemon's mount namespace");
    return file_read_fd(command_fd, MAX_COMMAND_BYTES, &words, e);
}

int reload_command_run(const struct launcher *launcher, int socket)
{
    AUTO_FREE char **argv = calloc(words.length + 1, sizeof *argv);
    if (!argv || words.length == 0)
        return EXIT_FAILURE;
    for (size_t at = 0, i = 0; at < words.length; at += strlen(words.bytes + at) + 1)
        argv[i++] = words.bytes + at;
    signal(SIGTERM, SIG_DFL);
    signal(SIGPIPE, SIG_DFL);
    /* A directory that the daemon's user may not enter can have no file that the daemon needs. */
    if ((!launcher->privileged || setns(mounts, CLONE_NEWNS) == 0) &&
        (directory < 0 || fchdir(directory) == 0) && dup2(socket, COMMAND_SOCKET_FD) >= 0)
        execv(words.bytes, argv);
    log_error("running %s: %m", words.bytes);
    return EXIT_FAILURE;
}
