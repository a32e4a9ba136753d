#include "agent/task.h"

#include <stdlib.h>

static const char *read_text(struct reader *r)
{
    uint32_t size = rd_u32(r);
    const uint8_t *bytes = rd_bytes(r, size);
    if (bytes && size > 0 && bytes[size - 1] == '\0')
        return (const char *)bytes;
    r->failed = true;
    return "";
}

static const char **read_list(struct reader *r)
{
    size_t count = rd_u32(r);
    const char **list = count <= r->left ? calloc(count + 1, sizeof *list) : NULL;
    if (!list)
        r->failed = true;
    for (size_t i = 0; list && i < count; i++)
        list[i] = read_text(r);
    return list;
}

int task_decode(struct reader *payload, struct task *out, struct err *e)
{
    out->kind = rd_u8(payload);
    out->flags = rd_u16(payload);
    out->port = rd_u16(payload);
    out->columns = rd_u16(payload);
    out->rows = rd_u16(payload);
    out->user = read_text(payload);
    out->cwd = read_text(payload);
    out->arguments = read_list(payload);
    out->session_env = read_list(payload);
    out->own_env = read_list(payload);
    if (rd_finish(payload) < 0 || out->kind < OPEN_PROGRAM || out->kind > OPEN_HOLD ||
        (out->kind <= OPEN_BUILTIN && !out->arguments[0]))
        return err_set(e, -EBADMSG, "the agent cannot read the request");
    return 0;
}

void task_free(struct task *task)
{
    free(task->arguments);
    free(task->session_env);
    free(task->own_env);
}
