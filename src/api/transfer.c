#include "api/transfer.h"

#include "base/clock.h"
#include "base/fields.h"

/* Without progress. A small archive can hold a large file, and the disk may be busy. */
#define TRANSFER_PATIENCE_MS (4 * MINUTE_MS)

int transfer_start(struct transfer *transfer, struct guest *guest, struct task_spec task,
                   json_t *args, struct err *e)
{
    AUTO_JSON json_t *owned = args;
    if (!owned)
        return err_bad_request(e, "a path must be UTF-8");
    if (!(transfer->contents = hearsay_new()))
        return err_no_memory(e);
    task.kind = OPEN_BUILTIN;
    task.flags |= OPEN_PASS_OR_FAIL;
    task.args = owned;
    transfer->give_up_at = clock_steady_ms() + TRANSFER_PATIENCE_MS;
    return stream_open(guest, &task, &transfer->stream, e);
}

void transfer_end(struct transfer *transfer)
{
    if (transfer->stream)
        stream_close(TAKE(transfer->stream));
    hearsay_free(TAKE(transfer->contents));
}

int transfer_upload(void *state, const void *bytes, size_t length, struct err *e)
{
    struct transfer *transfer = state;
    for (size_t done = 0; done < length;) {
        transfer->give_up_at = clock_steady_ms() + TRANSFER_PATIENCE_MS;
        ssize_t count = stream_write(transfer->stream, transfer->sent, (const char *)bytes + done,
                                     length - done, transfer->give_up_at, e);
        if (count == -EAGAIN)
            return err_guest_silent(e);
        if (count < 0) /* the guest's last word says why it stopped reading */
            return stream_await_end(transfer->stream, NULL, transfer->give_up_at, e) == -EAGAIN
                       ? err_guest_silent(e)
                       : err_code(e);
        done += (size_t)count;
        transfer->sent += (size_t)count;
    }
    return 0;
}

ssize_t transfer_download(void *state, void *out, size_t size)
{
    struct err e;
    struct transfer *transfer = state;
    int64_t now = clock_steady_ms();
    ssize_t count = stream_read(transfer->stream, transfer->contents, size, now + SECOND_MS, &e);
    if (count == -EAGAIN && now >= transfer->give_up_at)
        return -ETIMEDOUT;
    if (count <= 0)
        return count;
    transfer->give_up_at = now + TRANSFER_PATIENCE_MS;
    return (ssize_t)hearsay_to_tenant(transfer->contents, out, size);
}

int transfer_finish(struct transfer *transfer, const struct request *request, struct err *e)
{
    int64_t give_up_at = clock_steady_ms() + TRANSFER_PATIENCE_MS;
    int result;
    if (stream_takes_input(transfer->stream))
        stream_end_input(transfer->stream);
    do
        result = stream_await_end(transfer->stream, NULL, clock_steady_ms() + SECOND_MS, e);
    while (result == -EAGAIN && clock_steady_ms() < give_up_at && !request_is_abandoned(request));
    return result == -EAGAIN ? err_guest_silent(e) : result;
}
