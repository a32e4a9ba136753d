#include "runtime/vm/jail.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/sockios.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define JAIL_DIR SUPERVISOR_DIR "/jail"

int jail_begin_root(unsigned long mount_flags, const char *mount_options, struct err *e)
{
    mkdir(JAIL_DIR, 0755);
    if (unshare(CLONE_NEWNS | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP) < 0 ||
        mount("tmpfs", JAIL_DIR, "tmpfs", MS_NOSUID | mount_flags, mount_options) < 0 ||
        chdir(JAIL_DIR) < 0 || mkdir("dev", 0755) < 0 || mkdir("proc", 0755) < 0 ||
        mount("proc", "proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, "hidepid=2,subset=pid") < 0)
        return err_sys(e, "making namespaces");
    return 0;
}

int jail_add_device(const struct jail *jail, const char *path, struct err *e)
{
    uid_t owner = jail->supervisor->slot.first_uid;
    struct stat device;
    if (stat(path, &device) < 0 || mknod(path + 1, S_IFCHR | 0600, device.st_rdev) < 0 ||
        chown(path + 1, owner, owner) < 0)
        return err_sys(e, "copying %s", path);
    return 0;
}

int jail_finish_root(struct err *e)
{
    if (syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0 || chdir("/") < 0)
        return err_sys(e, "changing the root");
    return 0;
}

int jail_drop_privileges(const struct jail *jail, struct err *e)
{
    uid_t id = jail->supervisor->slot.first_uid;
    if (jail->supervisor->launcher->privileged &&
        (setgroups(0, NULL) < 0 || setresgid(id, id, id) < 0 || setresuid(id, id, id) < 0))
        return err_sys(e, "becoming uid %u", id);
    /* Without root there is no pid namespace to end the VMM together with its supervisor. */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != jail->supervisor_pid || setsid() < 0 ||
        setrlimit(RLIMIT_CORE, &(struct rlimit){0}) < 0 ||
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return err_sys(e, "giving up privileges");
    return 0;
}

int jail_restrict_files(const struct file_rule *rules, size_t count, struct err *e)
{
    if (landlock_version() < 0 && (errno == ENOSYS || errno == EOPNOTSUPP))
        return 0;
    return confine_files(FILES_FIRST_VERSION, rules, count, e);
}

void jail_refuse_other_processes(struct call_filter *filter)
{
    const uint32_t refuse = SCMP_ACT_ERRNO(EPERM);
    /* These calls can signal or limit another process of the same user. */
    call_filter_add_if(filter, refuse, tgkill, SCMP_A0(SCMP_CMP_NE, (scmp_datum_t)getpid(), 0));
    call_filter_add_if(filter, refuse, prlimit64, SCMP_A0(SCMP_CMP_NE, 0, 0));
    call_filter_add_if(filter, refuse, fcntl, ARGUMENT_IS(1, F_SETOWN));
    call_filter_add_if(filter, refuse, fcntl, ARGUMENT_IS(1, F_SETOWN_EX));
    call_filter_add_if(filter, refuse, ioctl, ARGUMENT_IS(1, FIOSETOWN));
    call_filter_add_if(filter, refuse, ioctl, ARGUMENT_IS(1, SIOCSPGRP));
    /* With this call the VMM could outlive its supervisor. */
    call_filter_add_if(filter, refuse, prctl, ARGUMENT_IS(0, PR_SET_PDEATHSIG));
}
