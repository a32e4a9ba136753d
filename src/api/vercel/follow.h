/* follow.h: a reply that follows something in a guest for as long as that takes. */
#pragma once

#include "api/route.h"
#include "guest/hearsay.h"

struct followed {
    void *state;
    /* Appends more. Returns 1, 0 once that was all, or -EAGAIN after about a second of nothing. */
    int (*read)(void *state, struct hearsay *body, struct err *e);
    void (*close)(void *state); /* always, once */
    /* What the error line says about a failure of ours. NULL makes the reply one JSON document. */
    const char *failure_text;
};

/*
 * Replies with NDJSON, and sends an empty line now and then to keep the connection alive. A late
 * failure is a last line, or for one document a closed connection.
 */
int reply_followed(struct request *request, struct followed followed, struct err *e);
