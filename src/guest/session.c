#include "guest/session.h"

#include "base/fields.h"
#include "base/text.h"
#include "guest/channel.h"

const char *guest_session_id(const struct guest *guest)
{
    return guest->session_id;
}

struct tickets *guest_tickets(struct guest *guest)
{
    return &guest->tickets;
}

struct watchers *guest_watchers(struct guest *guest)
{
    return &guest->watchers;
}

int guest_grant_sudo(const struct guest *guest, unsigned *flags, struct err *e)
{
    if (guest->no_sudo)
        return err_bad_request(e, "this sandbox was made without sudo");
    *flags |= OPEN_AS_ROOT;
    return 0;
}

int guest_resolve_path(const struct guest *guest, const char *cwd, const char *path,
                       char out[static PATH_MAX], struct err *e)
{
    const char *const parts[] = {guest->cwd, cwd, path};
    size_t used = 0;
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        if (!parts[i] || !*parts[i])
            continue;
        if (*parts[i] == '/')
            used = 0;
        const char *separator = used > 0 && out[used - 1] != '/' ? "/" : "";
        if (!text_format(out + used, PATH_MAX - used, "%s%s", separator, parts[i]))
            return err_bad_request(e, "a path is longer than %d bytes", PATH_MAX - 1);
        used += strlen(out + used);
    }
    out[used] = '\0';
    return 0;
}

int guest_check_user(const struct guest *guest, const char *user, struct err *e)
{
    unsigned flags = 0;
    return *user && !text_equal(user, guest->user) ? guest_grant_sudo(guest, &flags, e) : 0;
}

bool path_is_in_home(const char *path)
{
    return text_equal(path, "~") || text_after(path, "~/");
}

int guest_resolve_directory(const struct guest *guest, const char *user, const char *cwd,
                            char out[static PATH_MAX], struct err *e)
{
    if (!user || !cwd || !path_is_in_home(cwd))
        return guest_resolve_path(guest, cwd, NULL, out, e);
    return text_copy(out, PATH_MAX, cwd)
               ? 0
               : err_bad_request(e, "a path is longer than %d bytes", PATH_MAX - 1);
}
