#include "runtime/launcher/child.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>

static int arrange_descriptors(const struct child_spec *spec, struct err *e)
{
    int lifted[PROCESS_MAX_FDS];
    for (size_t i = 0; i < spec->fd_count; i++)
        lifted[i] = fcntl(spec->fds[i], F_DUPFD_CLOEXEC, PROCESS_MAX_FDS);
    for (size_t i = 0; i < spec->fd_count; i++) {
        if (spec->fds[i] < 0)
            close((int)i);
        else if (dup2(lifted[i], (int)i) < 0)
            return err_sys(e, "passing descriptor %zu", i);
    }
    return close_range((unsigned)spec->fd_count, ~0U, 0) < 0 ? err_sys(e, "closing the rest") : 0;
}

static _Noreturn void become_program(const struct child_spec *spec)
{
    struct err e;
    signal(SIGTERM, SIG_DFL);
    signal(SIGPIPE, SIG_DFL);
    if (arrange_descriptors(spec, &e) == 0 &&
        (!spec->cgroup || cgroup_enter(spec->cgroup, &e) == 0) &&
        (!spec->confine || spec->confine(spec->context, &e) == 0)) {
        execve(spec->argv[0], (char *const *)spec->argv, (char *const[]){NULL});
        err_describe_errno(&e, "running %s", spec->argv[0]);
    }
    fputs(e.text, stderr);
    _exit(EXIT_FAILURE);
}

int child_start(const struct child_spec *spec, struct process *out, struct err *e)
{
    pid_t pid = fork();
    if (pid == 0)
        become_program(spec);
    if (pid < 0)
        return err_sys(e, "starting %s", spec->argv[0]);
    return process_hold(pid, spec->argv[0], out, e);
}

int child_start_vmm(struct supervisor *s, const struct child_spec *spec, struct err *e)
{
    if (child_start(spec, &s->guest, e) < 0)
        return err_code(e);
    int result = watchdog_watch(&s->watchdog, s->guest.pidfd, e);
    if (result < 0)
        process_end(&s->guest);
    return result;
}

int child_check_start_mode(const struct supervisor *s, const struct supervisor_request *request,
                           const struct message_fds *given, struct err *e)
{
    uint32_t mode = request->start_mode;
    if (mode >= START_MODE_COUNT || given->count != (mode != START_COLD) ||
        s->shape.blank != (mode == START_TO_SAVE))
        return err_set(e, -EINVAL, "a VM cannot be started that way");
    return 0;
}
