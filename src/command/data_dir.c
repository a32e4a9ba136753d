#include "command/data_dir.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/text.h"

const char *data_dir_path(char out[static PATH_MAX], const struct call *call)
{
    const char *given = call_value(call, "data-dir");
    const char *state = getenv("XDG_STATE_HOME"), *home = getenv("HOME");
    if (given)
        text_copy(out, PATH_MAX, given);
    else if (geteuid() != 0 && state && *state)
        text_format(out, PATH_MAX, "%s/firsthand", state);
    else if (geteuid() != 0 && home && *home)
        text_format(out, PATH_MAX, "%s/.local/state/firsthand", home);
    else
        text_copy(out, PATH_MAX, "/var/lib/firsthand");
    return out;
}
