#include "agent/user.h"

#include <grp.h>
#include <string.h>

#include "base/path.h"
#include "base/text.h"

enum { MAX_GROUPS = 1024 };

int user_require(const char *spec, struct account *out, struct err *e)
{
    AUTO_FILE FILE *passwd = fopen("/etc/passwd", "re"), *groups = fopen("/etc/group", "re");
    return account_resolve(passwd, groups, spec, out, e);
}

void user_find(const char *spec, struct account *out)
{
    struct err unknown;
    user_require(spec, out, &unknown);
}

int user_resolve_path(const struct account *user, const char *path, char out[static PATH_MAX],
                      struct err *e)
{
    return path_join_clean(user->home, *path == '~' ? path + 1 + strspn(path + 1, "/") : path, out,
                           e);
}

static size_t list_groups(const struct account *user, gid_t out[static MAX_GROUPS])
{
    size_t count = 0;
    out[count++] = user->gid;
    AUTO_FILE FILE *groups = *user->name ? fopen("/etc/group", "re") : NULL;
    for (const struct group *group; groups && (group = fgetgrent(groups));) {
        for (char **member = group->gr_mem; *member && count < MAX_GROUPS; member++) {
            if (text_equal(*member, user->name) && group->gr_gid != user->gid)
                out[count++] = group->gr_gid;
        }
    }
    return count;
}

int user_become(const struct account *user, struct err *e)
{
    gid_t groups[MAX_GROUPS];
    size_t count = list_groups(user, groups);
    if (setgroups(count, groups) == 0 && setgid(user->gid) == 0 && setuid(user->uid) == 0)
        return 0;
    if (errno == EINVAL)
        return err_set(e, -EINVAL,
                       "cannot become user %u:%u, since a container has no user or group above "
                       "%u; importing the image again folds such ids",
                       user->uid, user->gid, ACCOUNT_MAX_ID);
    return err_sys(e, "cannot become user %u:%u", user->uid, user->gid);
}
