#include "agent/intercept.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "agent/boot.h"
#include "agent/fold_owner.h"
#include "agent/size_view.h"
#include "base/io.h"
#include "base/scope.h"

enum { THREAD_STACK = 256 << 10 };

/* A call that has to wait for the disk goes through the pipe, so that it holds up no quick one. */
static int listener_fd, slow_calls[2];

/* `result` is the call's value, or a negative errno. */
static void answer(const struct seccomp_notif *call, long result)
{
    struct seccomp_notif_resp reply = {
        .id = call->id, .val = MAX(result, 0), .error = (int)MIN(result, 0)};
    ioctl(listener_fd, SECCOMP_IOCTL_NOTIF_SEND, &reply);
}

static void leave_to_kernel(const struct seccomp_notif *call)
{
    struct seccomp_notif_resp reply = {.id = call->id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
    ioctl(listener_fd, SECCOMP_IOCTL_NOTIF_SEND, &reply);
}

/* A signal may have ended the call, after which its memory can be in use for something else. */
static bool hand_over(const struct seccomp_notif *call, uint64_t address, void *bytes, size_t size)
{
    struct iovec ours = {bytes, size}, theirs = {(void *)(uintptr_t)address, size};
    return ioctl(listener_fd, SECCOMP_IOCTL_NOTIF_ID_VALID, &call->id) == 0 &&
           process_vm_writev((pid_t)call->pid, &ours, 1, &theirs, 1, 0) == (ssize_t)size;
}

static void answer_sysinfo(const struct seccomp_notif *call)
{
    struct sysinfo info;
    if (size_view_sysinfo(&info) && hand_over(call, call->data.args[0], &info, sizeof info))
        answer(call, 0);
    else
        leave_to_kernel(call);
}

/* The filter lets this thread's own call pass, because that one names a process. */
static void answer_affinity(const struct seccomp_notif *call)
{
    cpu_set_t set = {0};
    size_t room = MIN((uint32_t)call->data.args[1], sizeof set);
    long size = syscall(SYS_sched_getaffinity, call->pid, room, &set);
    if (size > 0 && size_view_narrow(&set) &&
        hand_over(call, call->data.args[2], &set, (size_t)size))
        answer(call, size);
    else
        leave_to_kernel(call);
}

static long flush_disks(void)
{
    boot_sync_disks();
    return 0;
}

static void *answer_slow_calls(void *unused)
{
    for (struct seccomp_notif call; io_read(slow_calls[0], &call, sizeof call) == 0;)
        answer(&call, call.data.nr == SYS_sync ? flush_disks() : fold_owner(&call));
    return NULL;
}

static void *receive_calls(void *unused)
{
    for (;;) {
        struct seccomp_notif call = {0};
        if (ioctl(listener_fd, SECCOMP_IOCTL_NOTIF_RECV, &call) < 0) {
            if (errno != EINTR && errno != ENOENT)
                return NULL;
        } else if (call.data.nr == SYS_sysinfo) {
            answer_sysinfo(&call);
        } else if (call.data.nr == SYS_sched_getaffinity) {
            answer_affinity(&call);
        } else if (call.data.nr != SYS_sync && !fold_owner_is_needed(&call)) {
            leave_to_kernel(&call);
        } else if (write(slow_calls[1], &call, sizeof call) < 0) {
            answer(&call, -EAGAIN);
        }
    }
}

static int start_threads(void)
{
    pthread_t thread;
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, THREAD_STACK);
    int failure = pthread_create(&thread, &small, receive_calls, NULL);
    return failure ? failure : pthread_create(&thread, &small, answer_slow_calls, NULL);
}

int intercept_start(int listener, struct err *e)
{
    listener_fd = listener;
    if (pipe2(slow_calls, O_CLOEXEC) < 0 || fcntl(slow_calls[1], F_SETFL, O_NONBLOCK) < 0)
        return err_sys(e, "making a pipe");
    /* Signals are for the agent's main thread. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int result = (errno = start_threads()) ? err_sys(e, "starting to answer system calls") : 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return result;
}
