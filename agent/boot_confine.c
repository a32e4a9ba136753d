/* boot_confine.c: the last step in a container, after which it is fit to run a tenant's code. */
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "agent/boot_steps.h"
#include "agent/intercept.h"
#include "base/scope.h"

/* Returns the listener. CAP_SYS_ADMIN makes no-new-privileges, which breaks sudo, unnecessary. */
static int install_filter(int filter_fd, struct err *e)
{
    struct sock_filter instructions[BPF_MAXINSNS];
    ssize_t length = pread(filter_fd, instructions, sizeof instructions, 0);
    if (length < 0)
        return err_sys(e, "reading the system call filter");
    struct sock_fprog program = {.len = (unsigned short)((size_t)length / sizeof instructions[0]),
                                 .filter = instructions};
    long listener =
        syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &program);
    return listener < 0 ? err_sys(e, "installing the system call filter") : (int)listener;
}

/* The capabilities leave the bounding set too, so no set-uid program or file brings one back. */
static int shed_capabilities(struct err *e)
{
    static const int shed[] = {CAP_SYS_ADMIN, CAP_NET_ADMIN};
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
    if (syscall(SYS_capget, &header, sets) < 0)
        return err_sys(e, "reading capabilities");
    for (size_t i = 0; i < COUNT_OF(shed); i++) {
        if (prctl(PR_CAPBSET_DROP, shed[i]) < 0)
            return err_sys(e, "dropping capability %d", shed[i]);
        struct __user_cap_data_struct *set = &sets[CAP_TO_INDEX(shed[i])];
        set->effective = set->permitted &= ~(uint32_t)CAP_TO_MASK(shed[i]);
        set->inheritable = 0;
    }
    return syscall(SYS_capset, &header, sets) < 0 ? err_sys(e, "dropping capabilities") : 0;
}

int boot_confine(int filter_fd, struct err *e)
{
    /* Filters and capabilities belong to a thread, so ours has to be the only one until then. */
    int listener = install_filter(filter_fd, e);
    if (listener < 0 || shed_capabilities(e) < 0)
        return err_code(e);
    return intercept_start(listener, e);
}
