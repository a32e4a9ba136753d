#include "image/tar_stream.h"

#include <string.h>
#include <sys/param.h>
#include <zlib.h>

#include "base/text.h"
#include "base/units.h"

#define GZIP_MAGIC "\x1f\x8b"

struct tar_stream {
    struct span input; /* what is left of it */
    struct archive *decompressor, *tar;
    struct tar_tap tap;
    bool drained, is_undecodable;

    /* libarchive would skip gzip's checksums, so zlib undoes that compression beforehand. */
    enum { INPUT_UNSEEN, INPUT_PLAIN, INPUT_GZIP } kind;
    z_stream gzip; /* its input is what is left of `buffer` */
    int gzip_status;

    uint8_t buffer[128 * KIB], inflated[256 * KIB];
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

int archive_next_entry(struct archive *archive, struct archive_entry **entry)
{
    int status = archive_read_next_header(archive, entry);
    /* In the C locale, libarchive warns of a name that is not ASCII and keeps its bytes. */
    if (status == ARCHIVE_OK || (status == ARCHIVE_WARN && archive_errno(archive) == EILSEQ))
        return 1;
    return status == ARCHIVE_EOF ? 0 : -1;
}

/* Reads on until the buffer has `least` bytes, or the input has ended. Returns their count. */
static ssize_t refill(struct tar_stream *stream, struct archive *archive, size_t least)
{
    struct span *input = &stream->input;
    size_t held = 0;
    for (ssize_t count = 1; held < least && count > 0; held += (size_t)count) {
        size_t wanted = MIN(sizeof(stream->buffer) - held, input->length);
        count = TEMP_FAILURE_RETRY(
            input->length == UNTIL_END
                ? read(input->fd, stream->buffer + held, wanted)
                : pread(input->fd, stream->buffer + held, wanted, (off_t)input->offset));
        if (count < 0) {
            archive_set_error(archive, errno, "reading it");
            return -1;
        }
        if (input->length != UNTIL_END) {
            input->offset += (uint64_t)count;
            input->length -= (uint64_t)count;
        }
    }
    stream->gzip.next_in = stream->buffer;
    stream->gzip.avail_in = (uInt)held;
    return (ssize_t)held;
}

/* A file may have several members. Whatever else follows one is padding, as it is to gzip. */
static la_ssize_t read_gzip(struct tar_stream *stream, struct archive *archive)
{
    z_stream *gzip = &stream->gzip;
    gzip->next_out = stream->inflated;
    gzip->avail_out = sizeof(stream->inflated);
    while (gzip->avail_out == sizeof(stream->inflated)) {
        int status = stream->gzip_status;
        if (status != Z_OK && status != Z_STREAM_END) {
            archive_set_error(archive, EBADMSG, "its gzip data %s",
                              status == Z_BUF_ERROR ? "ends early"
                                                    : "is corrupt, or its checksum is wrong");
            return -1;
        }
        if (gzip->avail_in == 0 && refill(stream, archive, 1) < 0)
            return -1;
        if (status == Z_STREAM_END && (gzip->avail_in == 0 || *gzip->next_in != GZIP_MAGIC[0]))
            return 0;
        if (status == Z_STREAM_END)
            inflateReset(gzip);
        stream->gzip_status = inflate(gzip, Z_NO_FLUSH);
    }
    return (la_ssize_t)(sizeof(stream->inflated) - gzip->avail_out);
}

static la_ssize_t read_input(struct archive *archive, void *state, const void **out)
{
    enum { GZIP_ONLY = 16, MAGIC_BYTES = 2 };
    struct tar_stream *stream = state;
    if (stream->kind != INPUT_GZIP) {
        ssize_t count = refill(stream, archive, MAGIC_BYTES);
        *out = stream->buffer;
        if (stream->kind == INPUT_PLAIN || count < MAGIC_BYTES ||
            memcmp(stream->buffer, GZIP_MAGIC, MAGIC_BYTES) != 0) {
            stream->kind = INPUT_PLAIN;
            return count;
        }
        stream->kind = INPUT_GZIP;
        stream->gzip_status = inflateInit2(&stream->gzip, MAX_WBITS + GZIP_ONLY);
    }
    *out = stream->inflated;
    return read_gzip(stream, archive);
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
        stream->is_undecodable = true;
        archive_set_error(archive, EBADMSG, "%s", why ? why : "decompression failed");
        return -1;
    }
    if (stream->tap.take)
        stream->tap.take(stream->tap.state, *out, count);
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
    return 0;
}

int tar_stream_open(struct span input, const struct tar_tap *tap, struct tar_stream **out,
                    struct err *e)
{
    AUTO(tar_stream_close_drop) struct tar_stream *stream = calloc(1, sizeof(*stream));
    if (!stream || !(stream->decompressor = archive_read_new()) ||
        !(stream->tar = archive_read_new()))
        return err_no_memory(e);
    stream->input = input;
    stream->tap = tap ? *tap : (struct tar_tap){0};
    archive_read_support_format_tar(stream->tar);
    archive_read_support_format_empty(stream->tar);
    if (open_decompressor(stream, e) < 0)
        return err_code(e);
    if (archive_read_open(stream->tar, stream, NULL, read_uncompressed, NULL) == ARCHIVE_OK) {
        *out = TAKE(stream);
        return 0;
    }
    /* libarchive says only that it knows no such format. */
    if (archive_errno(stream->tar) == EILSEQ)
        archive_set_error(stream->tar, EILSEQ,
                          "it is not a tar file, or its first header has the wrong checksum");
    return archive_failure(stream->tar, e);
}

struct archive *tar_stream_archive(struct tar_stream *stream)
{
    return stream->tar;
}

bool tar_stream_is_compressed(struct tar_stream *stream)
{
    return stream->kind == INPUT_GZIP ||
           archive_filter_code(stream->decompressor, 0) != ARCHIVE_FILTER_NONE;
}

int tar_stream_check_end(struct tar_stream *stream, struct err *e)
{
    if (archive_filter_bytes(stream->tar, 0) > archive_read_header_position(stream->tar))
        return 0;
    return err_set(e, -EBADMSG, "the archive is cut short: it has no end marker");
}

int tar_stream_finish(struct tar_stream *stream, struct err *e)
{
    const void *ignored;
    while (!stream->drained)
        if (read_uncompressed(stream->tar, stream, &ignored) < 0)
            return archive_failure(stream->tar, e);
    return 0;
}

int tar_stream_failure(struct tar_stream *stream, struct err *e)
{
    return archive_failure(stream->is_undecodable ? stream->decompressor : stream->tar, e);
}

void tar_stream_close(struct tar_stream *stream)
{
    archive_read_free(stream->tar);
    archive_read_free(stream->decompressor);
    inflateEnd(&stream->gzip);
    free(stream);
}
