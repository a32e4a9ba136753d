#include "api/e2b/frames.h"

#include <endian.h>

#include "base/fields.h"
#include "base/reader.h"

ssize_t connect_frame_measure(const void *bytes, size_t length, size_t limit, struct err *e)
{
    struct reader r = rd_over(bytes, length);
    uint8_t flags = rd_u8(&r);
    uint32_t size;
    rd_copy(&r, &size, sizeof size);
    size = be32toh(size);
    if (flags != FRAME_MESSAGE)
        return err_bad_request(e, "a frame has the flags %u; only plain messages are taken", flags);
    if (size > limit)
        return err_bad_request(e, "a frame has %u bytes; the limit is %zu", size, limit);
    rd_bytes(&r, size);
    return r.failed ? 0 : (ssize_t)(length - r.left);
}

void connect_frame_add(struct buf *out, uint8_t flags, json_t *message)
{
    AUTO_JSON json_t *owned = message;
    AUTO_BUF struct buf text = {0};
    json_append(&text, owned);
    out->failed |= text.failed;
    buf_add_u8(out, flags);
    buf_add(out, &(uint32_t){htobe32((uint32_t)text.length)}, sizeof(uint32_t));
    buf_add(out, text.bytes, text.length);
}
