#include "base/sparse_stream.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/io.h"
#include "base/reader.h"

#define MAGIC "FHSPARSE"
#define MAGIC_BYTES 8
#define VERSION 1
#define HEADER_BYTES (MAGIC_BYTES + 4 + 8)
#define EXTENT_HEAD_BYTES (8 + 4)

#define err_malformed(e, ...) err_refuse(e, -EINVAL, REFUSED_BAD_REQUEST, __VA_ARGS__)

bool bytes_are_zero(const void *bytes, size_t length)
{
    const uint8_t *at = bytes;
    return length == 0 || (at[0] == 0 && memcmp(at, at + 1, length - 1) == 0);
}

void sparse_encode_header(struct buf *out, uint64_t disk_size)
{
    buf_add(out, MAGIC, MAGIC_BYTES);
    buf_add_u32(out, VERSION);
    buf_add_u64(out, disk_size);
}

/* How many leading bytes lie in pages that are all zero, or in pages that are not. */
static uint32_t run_length(const uint8_t *bytes, uint32_t length, bool zero)
{
    uint32_t run = 0;
    while (run < length) {
        uint32_t page = MIN(length - run, SPARSE_PAGE_BYTES);
        if (bytes_are_zero(bytes + run, page) != zero)
            break;
        run += page;
    }
    return run;
}

void sparse_encode_data(struct buf *out, uint64_t offset, const void *bytes, uint32_t length)
{
    const uint8_t *data = bytes;
    for (uint32_t at = 0; at < length;) {
        at += run_length(data + at, length - at, true);
        uint32_t run = run_length(data + at, length - at, false);
        if (run == 0)
            break;
        buf_add_u64(out, offset + at);
        buf_add_u32(out, run);
        buf_add(out, data + at, run);
        at += run;
    }
}

void sparse_encode_end(struct buf *out, uint64_t disk_size)
{
    buf_add_u64(out, disk_size);
    buf_add_u32(out, 0);
}

/* Collects a fixed-size head across pieces. Once it is whole, `head` reads it. */
static bool gather(struct sparse_decoder *d, struct reader *input, size_t size, struct reader *head)
{
    size_t count = MIN(size - d->pending_length, input->left);
    rd_copy(input, d->pending + d->pending_length, count);
    d->pending_length += count;
    if (d->pending_length < size)
        return false;
    d->pending_length = 0;
    *head = rd_over(d->pending, size);
    return true;
}

static int decode_header(struct sparse_decoder *d, struct reader *input, struct err *e)
{
    struct reader head;
    if (!gather(d, input, HEADER_BYTES, &head))
        return 0;
    char magic[MAGIC_BYTES];
    rd_copy(&head, magic, sizeof(magic));
    uint32_t version = rd_u32(&head);
    d->disk_size = rd_u64(&head);
    if (memcmp(magic, MAGIC, MAGIC_BYTES) != 0)
        return err_malformed(e, "this is not a disk stream");
    if (version != VERSION)
        return err_malformed(e, "the disk stream has version %u, and this build reads version %d",
                             version, VERSION);
    if (d->disk_size > MIN(d->size_limit, INT64_MAX))
        return err_malformed(e, "the disk has %" PRIu64 " bytes, and the limit is %" PRIu64,
                             d->disk_size, d->size_limit);
    if (ftruncate(d->fd, (off_t)d->disk_size) < 0)
        return err_sys(e, "sizing the disk file to %" PRIu64 " bytes", d->disk_size);
    d->phase = SPARSE_AT_EXTENT;
    return 0;
}

static int decode_extent_head(struct sparse_decoder *d, struct reader *input, struct err *e)
{
    struct reader head;
    if (!gather(d, input, EXTENT_HEAD_BYTES, &head))
        return 0;
    uint64_t offset = rd_u64(&head);
    uint32_t length = rd_u32(&head);
    if (length == 0 && offset == d->disk_size) {
        d->phase = SPARSE_ENDED;
        return 0;
    }
    if (length == 0 || offset < d->position || offset > d->disk_size ||
        length > d->disk_size - offset)
        return err_malformed(e, "the disk stream has an extent out of place, at %" PRIu64, offset);
    d->position = offset;
    d->extent_end = offset + length;
    d->phase = SPARSE_IN_DATA;
    return 0;
}

static int decode_data(struct sparse_decoder *d, struct reader *input, struct err *e)
{
    size_t count = MIN(d->extent_end - d->position, input->left);
    if (io_write_at(d->fd, rd_bytes(input, count), count, d->position) < 0)
        return err_sys(e, "writing the disk file");
    d->position += count;
    if (d->position == d->extent_end)
        d->phase = SPARSE_AT_EXTENT;
    return 0;
}

int sparse_decode(struct sparse_decoder *decoder, const void *bytes, size_t length, struct err *e)
{
    struct reader input = rd_over(bytes, length);
    int result = 0;
    while (input.left > 0 && result == 0) {
        switch (decoder->phase) {
        case SPARSE_AT_HEADER:
            result = decode_header(decoder, &input, e);
            break;
        case SPARSE_AT_EXTENT:
            result = decode_extent_head(decoder, &input, e);
            break;
        case SPARSE_IN_DATA:
            result = decode_data(decoder, &input, e);
            break;
        case SPARSE_ENDED:
            return err_malformed(e, "the disk stream goes on after its end");
        }
    }
    return result;
}

int sparse_decode_finish(const struct sparse_decoder *decoder, struct err *e)
{
    return decoder->phase == SPARSE_ENDED ? 0 : err_malformed(e, "the disk stream was cut short");
}
