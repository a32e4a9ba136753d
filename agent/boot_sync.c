/*
 * boot_sync.c: sync() in a container.
 *
 * The real call would flush every filesystem of the host, and wait for other tenants' disks. The
 * system call filter hands it to this thread instead, which flushes the sandbox's own.
 */
#include <fcntl.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/ioctl.h>

#include "agent/boot_steps.h"
#include "base/scope.h"

static void flush_root(void)
{
    AUTO_FD int root = open("/", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (root >= 0)
        syncfs(root);
}

static void *answer_calls(void *argument)
{
    AUTO_FD int listener = (int)(intptr_t)argument;
    for (;;) {
        struct seccomp_notif call = {0};
        if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) == 0) {
            flush_root();
            ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &(struct seccomp_notif_resp){.id = call.id});
        } else if (errno != EINTR && errno != ENOENT) {
            return NULL;
        }
    }
}

int boot_handle_syncs(int listener, struct err *e)
{
    /* Signals are for the agent's main thread. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    errno = pthread_create(&thread, NULL, answer_calls, (void *)(intptr_t)listener);
    int result = errno ? err_sys(e, "starting the thread that answers sync()") : 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return result;
}
