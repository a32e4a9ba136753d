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
