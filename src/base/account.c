#include "base/account.h"

#include <grp.h>
#include <pwd.h>
#include <string.h>

#include "base/text.h"

enum { STAND_IN_ID = 1000 };

/* Root needs no entry in either file. */
static bool parse_id(const char *text, uint32_t *id)
{
    uint64_t number = 0;
    if (!text_equal(text, "root") && (!text_to_u64(text, &number) || number >= UINT32_MAX))
        return false;
    *id = (uint32_t)number;
    return true;
}

static bool find_user(FILE *passwd, const char *name, struct account *out)
{
    uint32_t id;
    bool by_id = parse_id(name, &id);
    for (const struct passwd *entry; passwd && (entry = fgetpwent(passwd));) {
        if (by_id ? entry->pw_uid != id : !text_equal(entry->pw_name, name))
            continue;
        out->uid = entry->pw_uid;
        out->gid = entry->pw_gid;
        TEXT_COPY(out->name, entry->pw_name);
        TEXT_COPY(out->home, entry->pw_dir ? entry->pw_dir : "");
        return true;
    }
    out->uid = by_id ? id : STAND_IN_ID;
    out->gid = by_id ? 0 : STAND_IN_ID;
    return by_id;
}

static bool find_group(FILE *groups, const char *name, uint32_t *gid)
{
    if (parse_id(name, gid))
        return true;
    for (const struct group *entry; groups && (entry = fgetgrent(groups));) {
        if (text_equal(entry->gr_name, name)) {
            *gid = entry->gr_gid;
            return true;
        }
    }
    return false;
}

int account_resolve(FILE *passwd, FILE *groups, const char *spec, struct account *out,
                    struct err *e)
{
    char name[sizeof out->name], shown[80];
    out->name[0] = out->home[0] = '\0';
    TEXT_COPY(name, spec);
    char *group = strchrnul(name, ':');
    if (*group)
        *group++ = '\0';
    bool has_user = find_user(passwd, *name ? name : "0", out);
    bool has_group = !*group || find_group(groups, group, &out->gid);
    if (has_user && has_group)
        return 0;
    const char *missing = has_user ? group : name;
    return err_set(e, -ENOENT, "the image's /etc/%s has no \"%s\"", has_user ? "group" : "passwd",
                   text_escape(shown, sizeof shown, missing, strlen(missing)));
}
