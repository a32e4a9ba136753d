#include "agent/user.h"

#include <grp.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>

#include "base/scope.h"
#include "base/text.h"

enum { STAND_IN_ID = 1000, MAX_GROUPS = 1024 };

DEFINE_DROP(FILE *, fclose)

static bool parse_id(const char *text, unsigned *id)
{
    uint64_t number;
    if (!text_to_u64(text, &number) || number >= UINT32_MAX)
        return false;
    *id = (unsigned)number;
    return true;
}

static void find_account(const char *name, struct user *out)
{
    out->uid = text_equal(name, "root") ? 0 : STAND_IN_ID;
    bool by_id = parse_id(name, &out->uid);
    out->gid = out->uid;
    AUTO(fclose_drop) FILE *accounts = fopen("/etc/passwd", "re");
    for (const struct passwd *account; accounts && (account = fgetpwent(accounts));) {
        if (by_id ? account->pw_uid != out->uid : !text_equal(account->pw_name, name))
            continue;
        out->uid = account->pw_uid;
        out->gid = account->pw_gid;
        TEXT_COPY(out->name, account->pw_name);
        TEXT_COPY(out->home, account->pw_dir ? account->pw_dir : "");
        return;
    }
}

static void find_group(const char *name, gid_t *gid)
{
    if (parse_id(name, gid))
        return;
    AUTO(fclose_drop) FILE *groups = fopen("/etc/group", "re");
    for (const struct group *group; groups && (group = fgetgrent(groups));) {
        if (text_equal(group->gr_name, name)) {
            *gid = group->gr_gid;
            return;
        }
    }
}

void user_find(const char *spec, struct user *out)
{
    char name[sizeof out->name];
    out->name[0] = out->home[0] = '\0';
    TEXT_COPY(name, spec);
    char *group = strchr(name, ':');
    if (group)
        *group++ = '\0';
    find_account(*name ? name : "0", out);
    if (group)
        find_group(group, &out->gid);
}

static size_t list_groups(const struct user *user, gid_t out[static MAX_GROUPS])
{
    size_t count = 0;
    out[count++] = user->gid;
    AUTO(fclose_drop) FILE *groups = *user->name ? fopen("/etc/group", "re") : NULL;
    for (const struct group *group; groups && (group = fgetgrent(groups));) {
        for (char **member = group->gr_mem; *member && count < MAX_GROUPS; member++) {
            if (text_equal(*member, user->name) && group->gr_gid != user->gid)
                out[count++] = group->gr_gid;
        }
    }
    return count;
}

int user_become(const struct user *user, struct err *e)
{
    gid_t groups[MAX_GROUPS];
    size_t count = list_groups(user, groups);
    if (setgroups(count, groups) < 0 || setgid(user->gid) < 0 || setuid(user->uid) < 0)
        return err_sys(e, "cannot become user %u:%u", user->uid, user->gid);
    return 0;
}
