/*
 * transfer.h: a request's or a response's body, as the input or output of a built-in in a guest.
 *
 * The bytes pass through unread. The guest must outlive the transfer.
 */
#pragma once

#include "api/route.h"
#include "guest/stream.h"

#define TRANSFER_UPLOAD_LIMIT (64 * GIB)

struct transfer {
    struct stream *stream;
    int64_t give_up_at;
};

/* `task.program` names the built-in. Takes `args`, where NULL means that a path was not UTF-8. */
int transfer_start(struct transfer *transfer, struct guest *guest, struct task_spec task,
                   json_t *args, struct err *e);
/* Also for one that never started. It may be called twice. */
void transfer_end(struct transfer *transfer);

/* These two suit a body_sink and a hearsay_source whose state begins with the transfer. */
int transfer_upload(void *transfer, const void *bytes, size_t length, struct err *e);
ssize_t transfer_download(void *transfer, struct hearsay *body);

/*
 * As reply_stream, for a body that comes from a guest. With nothing to add, the source returns
 * -EAGAIN about once a second, so that a client that has left is noticed.
 */
int reply_hearsay(struct request *request, const char *content_type, struct hearsay_source source,
                  struct err *e);

/* Ends its input, if it takes any, and returns 0 once the guest says that it is done. */
int transfer_finish(struct transfer *transfer, const struct request *request, struct err *e);
