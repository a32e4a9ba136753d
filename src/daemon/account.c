#include "daemon/account.h"

#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <pwd.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"

/* This id is above ordinary accounts, and below the range that systemd hands out. */
enum { UNNAMED_ID = 60790 };

int account_open_directory(const char *path, struct err *e)
{
    char partial[PATH_MAX];
    TEXT_COPY(partial, path);
    for (char *slash = partial; *slash && (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(partial, 0755);
    }
    if (mkdir(path, 0700) < 0 && errno != EEXIST)
        return err_sys(e, "making %s", path);
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? err_sys(e, "opening %s", path) : fd;
}

int account_choose(const char *name, int data_dir_fd, struct account *out, struct err *e)
{
    struct stat directory;
    const struct passwd *user = getpwnam(name ? name : "firsthand");
    if (name && (!user || user->pw_uid == 0))
        return err_set(e, -EINVAL, "--user must name an account other than root");
    if (fstat(data_dir_fd, &directory) < 0)
        return err_sys(e, "examining the data directory");
    if (geteuid() != 0)
        *out = (struct account){geteuid(), getegid()};
    else if (!name && directory.st_uid != 0)
        *out = (struct account){directory.st_uid, directory.st_gid ? directory.st_gid : UNNAMED_ID};
    else if (user)
        *out = (struct account){user->pw_uid, user->pw_gid};
    else
        *out = (struct account){UNNAMED_ID, UNNAMED_ID};
    return 0;
}

static int refuse_entry(void *unused, int dir_fd, const char *name, struct err *e)
{
    if (text_equal(name, "lost+found"))
        return 0;
    return err_set(e, -ENOTEMPTY, "it holds \"%s\" and nothing of Firsthand's; name an empty one",
                   name);
}

static int hand_over(void *context, int dir_fd, const char *name, struct err *e)
{
    const struct account *account = context;
    AUTO_FD int inner = dir_open(dir_fd, name, e);
    if (inner >= 0 && dir_each(inner, hand_over, context, e) < 0)
        return err_code(e);
    if (fchownat(dir_fd, name, account->uid, account->gid, AT_SYMLINK_NOFOLLOW) < 0)
        return err_sys(e, "changing the owner of %s", name);
    return 0;
}

int account_take_directory(const struct account *account, int dir_fd, const char *const *marks,
                           struct err *e)
{
    struct stat directory;
    bool ours = false;
    for (; *marks; marks++)
        ours |= faccessat(dir_fd, *marks, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
    if (fstat(dir_fd, &directory) < 0)
        return err_sys(e, "examining it");
    if (directory.st_uid != account->uid) {
        if ((!ours && dir_each(dir_fd, refuse_entry, NULL, e) < 0) ||
            hand_over((void *)account, dir_fd, ".", e) < 0)
            return err_code(e);
    }
    return fchmod(dir_fd, 0700) < 0 ? err_sys(e, "closing it to others") : 0;
}

int account_become(const struct account *account, struct err *e)
{
    if (geteuid() == 0) {
        /*
         * A disk server that waits for memory to be written back may be waiting for itself. Only
         * root may exempt it, so it inherits the exemption from here. Some containers refuse even
         * root.
         */
        prctl(PR_SET_IO_FLUSHER, 1, 0, 0, 0);
        for (int capability = 0; prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0;)
            capability++;
        if (setgroups(0, NULL) < 0 || setresgid(account->gid, account->gid, account->gid) < 0 ||
            setresuid(account->uid, account->uid, account->uid) < 0)
            return err_sys(e, "dropping root");
    }
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return err_sys(e, "giving up new privileges");
#ifdef __SANITIZE_ADDRESS__
    const int traceable = 1; /* the leak check traces this process's threads */
#else
    const int traceable = 0;
#endif
    return prctl(PR_SET_DUMPABLE, traceable, 0, 0, 0) < 0 ? err_sys(e, "hiding our memory") : 0;
}
