#include "runtime/host.h"

#include <fcntl.h>
#include <pwd.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/utsname.h>

#include "base/clock.h"
#include "base/confine.h"
#include "base/file.h"
#include "base/process.h"
#include "base/text.h"
#include "base/units.h"
#include "runtime/protocol.h"

#define VERSION_TIMEOUT_MS MINUTE_MS

int host_check_program(const char *name, const char *package, struct err *e)
{
    return process_find(name, package, getenv("PATH"), (char[PATH_MAX]){0}, e);
}

int host_find_qemu(char path[static PATH_MAX], struct err *e)
{
    return process_find(QEMU_PROGRAM, "qemu-system-x86", getenv("PATH"), path, e);
}

int host_find_oci_runtime(char path[static PATH_MAX], struct err *e)
{
    const char *wanted = getenv("FIRSTHAND_OCI_RUNTIME");
    if (wanted && !text_equal(wanted, "crun") && !text_equal(wanted, "runc"))
        return err_set(e, -EINVAL, "FIRSTHAND_OCI_RUNTIME has to be crun or runc");
    *path = '\0';
    return wanted ? process_find(wanted, wanted, getenv("PATH"), path, e) : 0;
}

int host_ask_version(const char *program, const char *first_words,
                     char out[static HOST_VERSION_SIZE], struct err *e)
{
    AUTO_BUF struct buf text = {0};
    AUTO_FD int output = memfd_create("version", MFD_CLOEXEC);
    if (output < 0)
        return err_sys(e, "asking %s for its version", program);
    const struct process_spec spec = {.argv = (const char *const[]){program, "--version", NULL},
                                      .env = (const char *const[]){NULL},
                                      .fds = (const int[]){-1, output},
                                      .fd_count = 2};
    if (process_run(&spec, clock_steady_ms() + VERSION_TIMEOUT_MS, e) < 0 ||
        lseek(output, 0, SEEK_SET) < 0 || file_read_fd(output, 64 * KIB, &text, e) < 0)
        return err_wrap(e, "asking %s for its version", program);
    const char *version = text_after(buf_text(&text), first_words);
    if (!version)
        return err_set(e, -EIO, "%s does not say its version", program);
    text_format(out, HOST_VERSION_SIZE, "%.*s", (int)strspn(version, "0123456789."), version);
    return 0;
}

static int check_device(const char *path, const char *advice, struct err *e)
{
    if (faccessat(AT_FDCWD, path, R_OK | W_OK, AT_EACCESS) < 0)
        return err_set(e, -errno, "%s cannot be used (%s); %s", path, strerror(errno), advice);
    return 0;
}

int host_check_fuse(struct err *e)
{
    if (check_device("/dev/fuse", "load the fuse module, and give the device mode 0666", e) < 0)
        return err_code(e);
    if (geteuid() == 0)
        return 0;
    if (!getpwuid(getuid()))
        return err_set(e, -ENOENT,
                       "fusermount3 refuses uid %u, which has no name; make an account for it",
                       getuid());
    return host_check_program("fusermount3", "fuse3", e);
}

static int check_cgroups(struct err *e)
{
    if (access("/sys/fs/cgroup/cgroup.procs", W_OK) == 0 ||
        access("/sys/fs/cgroup/memory/cgroup.procs", W_OK) == 0)
        return 0;
    return err_set(e, -ENOENT, "/sys/fs/cgroup is missing or read-only; mount cgroups there");
}

static int check_loop(struct err *e)
{
    return check_device("/dev/loop-control", "load the loop module, and run as root", e);
}

int host_check_kernel_version(struct err *e)
{
    struct utsname system;
    if (uname(&system) < 0)
        return err_sys(e, "asking for the kernel's version");
    if (strverscmp(system.release, "5.15") < 0)
        return err_set(e, -ENOSYS, "Linux %s is too old; 5.15 or later is needed", system.release);
    return 0;
}

int host_check_kvm(struct err *e)
{
    AUTO_BUF struct buf processors = {0};
    if (file_read(AT_FDCWD, "/proc/cpuinfo", 16 * MIB, &processors, e) < 0)
        return err_code(e);
    if (!strstr(buf_text(&processors), " vmx ") && !strstr(buf_text(&processors), " svm "))
        return err_set(e, -ENODEV,
                       "the processor shows neither vmx nor svm; turn on "
                       "virtualisation in the firmware, or nesting in the hypervisor");
    return check_device("/dev/kvm", "load the kvm module, and join the group kvm", e);
}

int host_check_landlock(struct err *e)
{
    if (landlock_version() < 1)
        return err_set(e, -ENOSYS, "the kernel has no Landlock; add it to the lsm= boot option");
    return 0;
}

/* slirp4netns sends a guest's echo requests through a socket that only these groups may make. */
int host_check_ping(struct err *e)
{
    const unsigned long first = SLOT_FIRST_UID, last = first + SLOT_COUNT - 1;
    AUTO_BUF struct buf range = {0};
    if (file_read(AT_FDCWD, "/proc/sys/net/ipv4/ping_group_range", 64, &range, e) < 0)
        return err_code(e);
    char *rest;
    unsigned long low = strtoul(buf_text(&range), &rest, 10), high = strtoul(rest, NULL, 10);
    if (low <= first && high >= last)
        return 0;
    return err_set(e, -EPERM,
                   "ping from a sandbox gets no reply, since net.ipv4.ping_group_range leaves out "
                   "the groups %lu to %lu; `sysctl -w net.ipv4.ping_group_range='0 2147483647'` "
                   "lets it through",
                   first, last);
}

int host_check_container(struct err *e)
{
    if (geteuid() != 0)
        return err_set(e, -EPERM, "containers need root; use sudo, or --runtime vm");
    if (host_check_kernel_version(e) < 0 || host_check_fuse(e) < 0 || check_loop(e) < 0 ||
        check_cgroups(e) < 0)
        return err_code(e);
    char path[PATH_MAX];
    return host_find_oci_runtime(path, e);
}

int host_check_vm(struct err *e)
{
#ifdef __x86_64__
    if (host_check_kernel_version(e) < 0 || host_check_fuse(e) < 0 ||
        (geteuid() == 0 && check_cgroups(e) < 0))
        return err_code(e);
    return 0;
#else
    return err_set(e, -ENOSYS, "microVMs need an x86-64 host; use --runtime container");
#endif
}

int host_check_qemu(struct err *e)
{
    return host_check_vm(e) < 0 ? err_code(e) : host_find_qemu((char[PATH_MAX]){0}, e);
}
