#include "agent/hold.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "agent/boot_steps.h"
#include "base/file.h"
#include "base/text.h"

#define CGROUPS "/sys/fs/cgroup"
#define OWN_CGROUP CGROUPS "/sandbox"

static bool is_holding;
static struct buf frozen; /* the paths of the files that thaw them, each ended by a NUL */

int hold_set_up(struct err *e)
{
    /* With this option, which Linux has from 6.0, a move between cgroups takes no grace period. */
    mount(NULL, CGROUPS, NULL, MS_REMOUNT | MS_NOSUID | MS_NODEV | MS_NOEXEC, "favordynmods");
    if (mkdir(OWN_CGROUP, 0755) < 0)
        return err_sys(e, "making " OWN_CGROUP);
    return boot_write(OWN_CGROUP "/cgroup.procs", "0", e);
}

/* One that the tenant has frozen is left alone, so that it stays so. */
static int freeze(void *context, int dir_fd, const char *name, struct err *e)
{
    char path[PATH_MAX];
    AUTO_BUF struct buf state = {0};
    TEXT_FORMAT(path, CGROUPS "/%s/cgroup.freeze", name);
    if (file_read(AT_FDCWD, path, 8, &state, e) == 0 && text_equal(buf_text(&state), "0\n") &&
        boot_write(path, "1", e) == 0)
        buf_add(&frozen, path, strlen(path) + 1);
    return 0;
}

int hold_begin(struct err *e)
{
    AUTO_FD int cgroups = open(CGROUPS, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (boot_write(CGROUPS "/cgroup.procs", "0", e) < 0)
        return err_code(e);
    is_holding = true;
    return dir_each(cgroups, freeze, NULL, e);
}

void hold_add(pid_t pid)
{
    struct err gone;
    char number[16];
    if (is_holding && pid && TEXT_FORMAT(number, "%d", pid))
        boot_write(OWN_CGROUP "/cgroup.procs", number, &gone);
}

void hold_end(void)
{
    struct err e;
    for (size_t at = 0; at < frozen.length; at += strlen(frozen.bytes + at) + 1)
        boot_write(frozen.bytes + at, "0", &e);
    buf_free(&frozen);
    if (is_holding && boot_write(OWN_CGROUP "/cgroup.procs", "0", &e) < 0)
        boot_warn("%s", e.text);
    is_holding = false;
}
