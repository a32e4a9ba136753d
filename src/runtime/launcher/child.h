/* child.h: a supervisor's children, which start in the machine's cgroup with no environment. */
#pragma once

#include "runtime/launcher/supervisor.h"

struct child_spec {
    const char *const *argv; /* the first word is a path */
    const int *fds;          /* become 0, 1, 2, ...; -1 leaves a number unused */
    size_t fd_count;
    const struct cgroup *cgroup; /* or NULL */
    /* This hook runs in the child, just before its program. It may be NULL. */
    int (*confine)(const void *context, struct err *e);
    const void *context;
};

/* A child that cannot be set up says why on its standard error, and exits. */
int child_start(const struct child_spec *spec, struct process *out, struct err *e);

/* Starts a VMM as the machine's guest, under its watchdog. */
int child_start_vmm(struct supervisor *s, const struct child_spec *spec, struct err *e);
/* Checks that a VM's REQUEST_START fits the machine, and brings the file that its mode needs. */
int child_check_start_mode(const struct supervisor *s, const struct supervisor_request *request,
                           const struct message_fds *given, struct err *e);
