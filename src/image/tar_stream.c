#include "image/tar_stream.h"

#include <sys/param.h>
#include <zlib.h>

#include "base/reader.h"
#include "base/text.h"
#include "base/units.h"

#define GZIP_TRAILER_BYTES 8

struct tar_stream {
    struct span input; /* what is left of it */
    struct archive *decompressor, *tar;
    struct digest *digest;
    bool drained;

    /* libarchive skips gzip's checksum, so we keep what it takes to compare it. */
    bool is_gzip;
    uint32_t crc, length;
    uint8_t input_tail[GZIP_TRAILER_BYTES];

    uint8_t buffer[256 * KIB];
};

int archive_failure(struct archive *archive, struct err *e)
{
    const char *text = archive_error_string(archive);
    char escaped[300];
    text = text ? text : "no reason given";
    text_escape(escaped, sizeof(escaped), text, strlen(text));
    /* libarchive gives these numbers to faults in the data; any other is a system call's. */
    int number = archive_errno(archive);
    if (number > 0 && number != EILSEQ && number != EINVAL && number != EBADMSG)
        return err_set(e, -number, "%s: %s", escaped, strerror(number));
    return err_set(e, -EBADMSG, "the archive is cut short, damaged or no tar (%s)", escaped);
}

static void remember_tail(struct tar_stream *stream, size_t count)
{
    size_t fresh = MIN(count, GZIP_TRAILER_BYTES), kept = GZIP_TRAILER_BYTES - fresh;
    memmove(stream->input_tail, stream->input_tail + fresh, kept);
    memcpy(stream->input_tail + kept, stream->buffer + count - fresh, fresh);
}

static la_ssize_t read_input(struct archive *archive, void *state, const void **out)
{
    struct tar_stream *stream = state;
    struct span *input = &stream->input;
    size_t wanted = MIN(sizeof(stream->buffer), input->length);
    ssize_t count =
        TEMP_FAILURE_RETRY(input->length == UNTIL_END
                               ? read(input->fd, stream->buffer, wanted)
                               : pread(input->fd, stream->buffer, wanted, (off_t)input->offset));
    if (count < 0) {
        archive_set_error(archive, errno, "reading it");
        return -1;
    }
    if (input->length != UNTIL_END) {
        input->offset += (uint64_t)count;
        input->length -= (uint64_t)count;
    }
    remember_tail(stream, (size_t)count);
    *out = stream->buffer;
    return count;
}

static la_ssize_t read_uncompressed(struct archive *archive, void *state, const void **out)
{
    struct tar_stream *stream = state;
    size_t count = 0;
    la_int64_t offset;
    if (stream->drained)
        return 0;
    int status = archive_read_data_block(stream->decompressor, out, &count, &offset);
    if (status == ARCHIVE_EOF) {
        stream->drained = true;
        return 0;
    }
    if (status != ARCHIVE_OK) {
        const char *why = archive_error_string(stream->decompressor);
        archive_set_error(archive, EBADMSG, "%s", why ? why : "decompression failed");
        return -1;
    }
    if (stream->digest)
        digest_add(stream->digest, *out, count);
    if (stream->is_gzip)
        stream->crc = (uint32_t)crc32_z(stream->crc, *out, count);
    stream->length += (uint32_t)count;
    return (la_ssize_t)count;
}

static int open_decompressor(struct tar_stream *stream, struct err *e)
{
    /* The filters are listed one by one, because for some others libarchive would run a program. */
    static int (*const supports[])(struct archive *) = {
        archive_read_support_filter_gzip, archive_read_support_filter_bzip2,
        archive_read_support_filter_xz,   archive_read_support_filter_zstd,
        archive_read_support_filter_lz4,  archive_read_support_filter_lzip,
        archive_read_support_filter_lzma, archive_read_support_filter_compress,
        archive_read_support_format_raw,  archive_read_support_format_empty,
    };
    struct archive *archive = stream->decompressor;
    for (size_t i = 0; i < COUNT_OF(supports); i++)
        supports[i](archive);
    if (archive_read_open(archive, stream, NULL, read_input, NULL) != ARCHIVE_OK)
        return archive_failure(archive, e);
    struct archive_entry *whole;
    int status = archive_read_next_header(archive, &whole);
    if (status != ARCHIVE_OK && status != ARCHIVE_EOF)
        return archive_failure(archive, e);
    stream->drained = status == ARCHIVE_EOF;
    stream->is_gzip = archive_filter_code(archive, 0) == ARCHIVE_FILTER_GZIP;
    return 0;
}

int tar_stream_open(struct span input, struct digest *uncompressed, struct tar_stream **out,
                    struct err *e)
{
    AUTO(tar_stream_close_drop) struct tar_stream *stream = calloc(1, sizeof(*stream));
    if (!stream || !(stream->decompressor = archive_read_new()) ||
        !(stream->tar = archive_read_new()))
        return err_no_memory(e);
    stream->input = input;
    stream->digest = uncompressed;
    archive_read_support_format_tar(stream->tar);
    archive_read_support_format_empty(stream->tar);
    if (open_decompressor(stream, e) < 0)
        return err_code(e);
    if (archive_read_open(stream->tar, stream, NULL, read_uncompressed, NULL) != ARCHIVE_OK)
        return archive_failure(stream->tar, e);
    *out = TAKE(stream);
    return 0;
}

struct archive *tar_stream_archive(struct tar_stream *stream)
{
    return stream->tar;
}

bool tar_stream_saw_end(struct tar_stream *stream)
{
    return archive_filter_bytes(stream->tar, 0) > archive_read_header_position(stream->tar);
}

int tar_stream_finish(struct tar_stream *stream, struct err *e)
{
    const void *ignored;
    while (!stream->drained)
        if (read_uncompressed(stream->tar, stream, &ignored) < 0)
            return archive_failure(stream->tar, e);

    /* A trailer with another length belongs to the last of several members, not to the whole. */
    struct reader trailer = rd_over(stream->input_tail, GZIP_TRAILER_BYTES);
    uint32_t crc = rd_u32(&trailer), length = rd_u32(&trailer);
    if (stream->is_gzip && length == stream->length && crc != stream->crc)
        return err_set(e, -EBADMSG, "the archive is damaged: its gzip checksum is wrong");
    return 0;
}

void tar_stream_close(struct tar_stream *stream)
{
    archive_read_free(stream->tar);
    archive_read_free(stream->decompressor);
    free(stream);
}
