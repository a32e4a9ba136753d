/* task.h: what the host asks for when it opens a stream. */
#pragma once

#include "base/err.h"
#include "base/reader.h"
#include "guest/wire.h"

/* The texts point into the frame; the lists end with NULL. */
struct task {
    uint32_t stream;
    enum wire_kind kind;
    unsigned flags;
    uint16_t port, columns, rows;
    const char *user, *cwd;
    const char **arguments, **session_env, **own_env;
};

int task_decode(struct reader *payload, struct task *out, struct err *e);
void task_free(struct task *task);
