#include "daemon/invocation.h"

#include <stdlib.h>
#include <string.h>

#include "base/process.h"
#include "base/text.h"

/* The kernel adds this to the path of a running program whose file has been replaced. */
#define REPLACED_MARK " (deleted)"

int invocation_make(const struct call *call, const char *flag, struct invocation *out,
                    struct err *e)
{
    if (process_own_path(out->path, e) < 0)
        return err_code(e);
    if (text_ends_with(out->path, REPLACED_MARK))
        out->path[strlen(out->path) - strlen(REPLACED_MARK)] = '\0';

    size_t count = 0;
    while (call->words[count])
        count++;
    const char **next = out->argv = calloc(count + 4, sizeof *out->argv);
    if (!next)
        return err_no_memory(e);
    *next++ = out->path;
    *next++ = call->command->name;
    if (flag)
        *next++ = flag;
    memcpy(next, call->words, count * sizeof *next);
    return 0;
}

void invocation_free(struct invocation *invocation)
{
    free(invocation->argv);
}
