#include "catalog/environment.h"

#include <string.h>

#include "base/fields.h"
#include "guest/guest.h"

enum { ENV_MAX_BYTES = 256 * 1024 };

int environment_check(const json_t *env, struct err *e)
{
    size_t total = 0;
    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)env, name, value) {
        if (!*name || strchr(name, '='))
            return err_bad_request(e, "a name in `env` is empty or holds '='");
        total += strlen(name) + json_string_length(value) + 2;
    }
    if (total > ENV_MAX_BYTES)
        return err_bad_request(e, "`env` may hold %d bytes in all", ENV_MAX_BYTES);
    return guest_check_strings(NULL, env, e);
}
