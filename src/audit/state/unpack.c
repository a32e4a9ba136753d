/*
 * Undoes compression and opens archives, with zlib and libarchive, layer by layer.
 *
 * Nothing is written to disk. Every layer's output counts against one limit, so a bomb costs a
 * bounded time however it is nested. What cannot be unpacked is noted, and the rest is still read.
 */
#include <archive.h>
#include <archive_entry.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <zlib.h>

#include "audit/state/formats.h"
#include "audit/state/readers.h"
#include "base/text.h"

enum { INPUT_SIZE = 64 * 1024, MEMBER_COST = 512 };
#define DECODER_MEMORY (512 * MIB)
#define LARGEST_PACKED_DATABASE (128 * MIB)

/* One layer: it reads `packed`, and is the source of the stream beneath it. */
struct layer {
    struct state_reader *reader;
    struct byte_stream *packed;
    z_stream z;
    bool between_members; /* of a gzip file, which may be several joined */
    struct archive *archive;
    struct err failure; /* of `packed` */
    uint8_t input[INPUT_SIZE];
};

static bool is_over_limit(const struct state_reader *reader)
{
    return reader->unpacked > reader->max_unpacked;
}

static ssize_t count_unpacked(struct state_reader *reader, size_t count, struct err *e)
{
    char limit[UNITS_TEXT_SIZE];
    reader->unpacked += count;
    if (!is_over_limit(reader))
        return (ssize_t)count;
    return err_set(e, -EFBIG, "it unpacks to more than %s; see --max-unpacked",
                   size_format(limit, reader->max_unpacked));
}

static ssize_t inflate_more(void *context, void *out, size_t size, struct err *e)
{
    struct layer *layer = context;
    z_stream *z = &layer->z;
    z->next_out = out;
    z->avail_out = (unsigned)size;
    while (z->avail_out == size) {
        size_t got = z->avail_in;
        if (!got) {
            z->next_in = layer->input;
            if (stream_fill(layer->packed, layer->input, INPUT_SIZE, &got, e) < 0 && !got)
                return err_code(e);
            z->avail_in = (unsigned)got;
        }
        for (; layer->between_members && z->avail_in && !*z->next_in; z->avail_in--)
            z->next_in++; /* tape archivers pad with zeros */
        if (layer->between_members && !z->avail_in && got)
            continue;
        if (layer->between_members && (!got || inflateReset(z) != Z_OK))
            return 0;
        int result = inflate(z, Z_NO_FLUSH);
        layer->between_members = result == Z_STREAM_END;
        /* What came before an error is given first. The next call meets the error again. */
        if (result != Z_OK && result != Z_STREAM_END && z->avail_out == size)
            return err_set(e, -EBADMSG, "%s", z->msg ? z->msg : "it is cut short");
    }
    return count_unpacked(layer->reader, size - z->avail_out, e);
}

static la_ssize_t feed_archive(struct archive *archive, void *context, const void **out)
{
    struct layer *layer = context;
    size_t got;
    *out = layer->input;
    int status = stream_fill(layer->packed, layer->input, INPUT_SIZE, &got, &layer->failure);
    return status < 0 && !got ? ARCHIVE_FATAL : (la_ssize_t)got;
}

static int archive_failure(struct layer *layer, struct err *e)
{
    const char *why =
        layer->failure.code ? layer->failure.text : archive_error_string(layer->archive);
    return err_set(e, -EBADMSG, "%s", why ? why : "it is damaged or cut short");
}

static ssize_t extract_more(void *context, void *out, size_t size, struct err *e)
{
    struct layer *layer = context;
    la_ssize_t count = archive_read_data(layer->archive, out, size);
    return count < 0 ? archive_failure(layer, e) : count_unpacked(layer->reader, (size_t)count, e);
}

static int unpack(struct state_reader *reader, const struct state_place *place,
                  const struct stored_format *format, struct byte_stream *packed, struct err *e);

/* Reads what a layer gives, which may itself be packed. `name` is a member's name, or NULL. */
static int read_unpacked(struct state_reader *reader, const struct state_place *place,
                         const char *name, struct byte_stream *stream, struct err *e)
{
    uint8_t head[FORMAT_HEAD];
    size_t got;
    int status = stream_fill(stream, head, sizeof head, &got, e);
    *stream = (struct byte_stream){head, got, got == sizeof head ? stream->more : NULL,
                                   stream->context, 0};
    const struct stored_format *format = status < 0 ? NULL : format_of(head, got, name);
    if (format)
        return unpack(reader, place, format, stream, e);
    if (stream->more)
        return state_give_stream(reader, place, stream, e);
    state_give(reader, place, head, got);
    return status;
}

static int read_member(struct layer *layer, const struct state_place *archive,
                       struct archive_entry *entry, struct err *e)
{
    struct state_reader *reader = layer->reader;
    const char *name = archive_entry_pathname(entry), *link = archive_entry_symlink(entry);
    link = link ? link : archive_entry_hardlink(entry);
    name = name ? name : "?";
    AUTO_BUF struct buf path = {0};
    buf_format(&path, "%s!", archive->name);
    struct state_place place = {buf_text(&path), archive->source, STATE_NAME, false};
    state_give(reader, &place, name, strlen(name));
    buf_add_text(&path, name);
    place = (struct state_place){buf_text(&path), archive->source, STATE_CONTENTS, false};
    if (buf_check(&path, e) < 0 || count_unpacked(reader, MEMBER_COST + path.length, e) < 0)
        return err_code(e);
    state_give_attributes(reader, &place, archive_entry_mode(entry), archive_entry_mtime(entry), 0);
    if (link)
        state_give(reader, &place, link, strlen(link));
    if (archive_entry_filetype(entry) == AE_IFDIR || (link && !archive_entry_size(entry)))
        return 0;
    struct byte_stream contents = {.more = extract_more, .context = layer};
    if (read_unpacked(reader, &place, name, &contents, e) < 0 && !is_over_limit(reader))
        state_note_unread(reader, place.name, e->text);
    return (int)count_unpacked(reader, 0, e);
}

/* A single filter is appended, since libarchive would undo nested ones without counting them. */
static int open_archive(struct layer *layer, const struct stored_format *format)
{
    struct archive *archive = layer->archive;
    const struct byte_stream *packed = layer->packed;
    if (format->packing == PACKING_COMPRESSED) {
        archive_read_support_format_raw(archive);
        archive_read_support_format_empty(archive);
        if (archive_read_append_filter(archive, format->filter) != ARCHIVE_OK)
            return ARCHIVE_FATAL;
    } else {
        archive_read_support_format_tar(archive);
        archive_read_support_format_zip(archive);
        archive_read_support_format_7zip(archive);
        archive_read_support_format_ar(archive);
        archive_read_set_format_option(archive, "tar", "read_concatenated_archives", "1");
    }
    if (packed->fd > 0)
        return archive_read_open_fd(archive, packed->fd, INPUT_SIZE);
    return packed->more ? archive_read_open(archive, layer, NULL, feed_archive, NULL)
                        : archive_read_open_memory(archive, packed->head, packed->head_length);
}

/* What follows an archive inside another layer holds that layer's checksum, and may hold more. */
static int read_rest(struct layer *layer, const struct state_place *place, struct err *e)
{
    const struct state_place rest = {place->name, place->source, STATE_PACKED, false};
    return layer->failure.code ? archive_failure(layer, e)
                               : state_give_stream(layer->reader, &rest, layer->packed, e);
}

static int read_archive(struct layer *layer, const struct state_place *place,
                        const struct stored_format *format, struct err *e)
{
    bool is_stream = format->packing == PACKING_COMPRESSED;
    /* A stream that fails before its first byte opens as an empty one, but with an error's text. */
    if (open_archive(layer, format) != ARCHIVE_OK ||
        (is_stream && archive_error_string(layer->archive)))
        return archive_failure(layer, e);
    for (struct archive_entry *entry;;) {
        int result = archive_read_next_header(layer->archive, &entry);
        if (result == ARCHIVE_EOF)
            return is_stream || !layer->packed->more || layer->packed->fd
                       ? 0
                       : read_rest(layer, place, e);
        if (result != ARCHIVE_OK && result != ARCHIVE_WARN)
            return archive_failure(layer, e);
        struct byte_stream contents = {.more = extract_more, .context = layer};
        if (is_stream)
            return read_unpacked(layer->reader, place, NULL, &contents, e);
        if (read_member(layer, place, entry, e) < 0)
            return err_code(e);
    }
}

/*
 * A header of xz or 7z may ask for gigabytes of dictionary, and libarchive has no limit to set. So
 * the kernel is told to refuse them. Returns the limit to put back.
 */
static struct rlimit limit_memory(void)
{
    struct rlimit before = {RLIM_INFINITY, RLIM_INFINITY};
    char line[256] = "", *at = line;
    FILE *usage = fopen("/proc/self/statm", "re");
    bool is_known =
        getrlimit(RLIMIT_DATA, &before) == 0 && usage && fgets(line, sizeof line, usage);
    rlim_t data_pages = 0;
    for (int column = 0; column < 6; column++)
        data_pages = strtoull(at, &at, 10);
    rlim_t most = MIN(data_pages * (rlim_t)getpagesize() + DECODER_MEMORY, before.rlim_cur);
    if (is_known)
        setrlimit(RLIMIT_DATA, &(struct rlimit){most, before.rlim_max});
    if (usage)
        fclose(usage);
    return before;
}

static int read_layer(struct state_reader *reader, const struct state_place *place,
                      const struct stored_format *format, struct byte_stream *packed, struct err *e)
{
    enum { GZIP_OR_ZLIB = MAX_WBITS + 32 };
    AUTO_FREE struct layer *layer = malloc(sizeof *layer);
    if (!layer)
        return err_no_memory(e);
    memset(layer, 0, offsetof(struct layer, input));
    layer->reader = reader;
    layer->packed = packed;
    int status;
    if (format->packing == PACKING_DEFLATE) {
        struct byte_stream contents = {.more = inflate_more, .context = layer};
        status = inflateInit2(&layer->z, GZIP_OR_ZLIB) == Z_OK
                     ? read_unpacked(reader, place, NULL, &contents, e)
                     : err_no_memory(e);
        inflateEnd(&layer->z);
    } else {
        struct rlimit before = limit_memory();
        layer->archive = archive_read_new();
        status = layer->archive ? read_archive(layer, place, format, e) : err_no_memory(e);
        archive_read_free(layer->archive);
        setrlimit(RLIMIT_DATA, &before);
    }
    return status < 0 && !is_over_limit(reader) ? err_wrap(e, "%s", format->name) : status;
}

/* What is not unpacked is still searched as it is, if it lies inside something else. */
static int give_up(struct state_reader *reader, const struct state_place *place,
                   struct byte_stream *packed, const char *why, struct err *e)
{
    state_note_unread(reader, place->name, why);
    return reader->layers > 1 ? state_give_stream(reader, place, packed, e) : 0;
}

static int read_database(struct state_reader *reader, const struct state_place *place,
                         struct byte_stream *packed, struct err *e)
{
    AUTO_BUF struct buf image = {0};
    for (size_t got = INPUT_SIZE; got == INPUT_SIZE;) {
        void *room = buf_extend(&image, INPUT_SIZE);
        if (!room || stream_fill(packed, room, INPUT_SIZE, &got, e) < 0)
            return room ? err_code(e) : err_no_memory(e);
        buf_truncate(&image, image.length - INPUT_SIZE + got);
        if (image.length > LARGEST_PACKED_DATABASE)
            return err_set(e, -EFBIG, "an SQLite database of over %d MiB; unpack it first",
                           (int)(LARGEST_PACKED_DATABASE / MIB));
    }
    return state_read_sqlite_image(reader, place->name, &image, state_read_value, e);
}

static int unpack(struct state_reader *reader, const struct state_place *place,
                  const struct stored_format *format, struct byte_stream *packed, struct err *e)
{
    char why[128];
    int status;
    if (reader->layers++ == 0)
        reader->unpacked = 0;
    if (format->packing == PACKING_CLOSED) {
        TEXT_FORMAT(why, "%s, which the audit cannot unpack", format->name);
        status = give_up(reader, place, packed, why, e);
    } else if (reader->layers > STATE_MAX_LAYERS) {
        TEXT_FORMAT(why, "packed more than %d layers deep", STATE_MAX_LAYERS);
        status = give_up(reader, place, packed, why, e);
    } else if (format->packing == PACKING_SQLITE) {
        status = read_database(reader, place, packed, e);
    } else {
        status = read_layer(reader, place, format, packed, e);
    }
    reader->layers--;
    return status;
}

/*
 * Returns the place under which the packed bytes themselves are given afterwards. Headers and
 * comments are only there, and so is the rest of a damaged archive.
 */
static struct state_place unpack_whole(struct state_reader *reader, const struct state_place *place,
                                       const struct stored_format *format,
                                       struct byte_stream *packed)
{
    struct err failure = {0};
    if (unpack(reader, place, format, packed, &failure) < 0)
        state_note_unread(reader, place->name, failure.text);
    bool is_closed = format->packing == PACKING_CLOSED;
    return (struct state_place){place->name, place->source,
                                is_closed ? STATE_CONTENTS : STATE_PACKED, false};
}

void state_read_value(struct state_reader *reader, const struct state_place *place,
                      const void *bytes, size_t length)
{
    const struct stored_format *format = format_of(bytes, length, NULL);
    struct state_place given =
        format ? unpack_whole(reader, place, format,
                              &(struct byte_stream){bytes, .head_length = length})
               : *place;
    state_give(reader, &given, bytes, length);
}

static ssize_t read_more(void *fd, void *out, size_t size, struct err *e)
{
    ssize_t count = read(*(int *)fd, out, size);
    return count < 0 ? err_sys(e, "reading") : count;
}

/* Holes are skipped, so an empty 32 GiB disk takes no time. No mark spans a hole. */
static ssize_t read_more_data(void *context, void *out, size_t size, struct err *e)
{
    int fd = *(int *)context;
    bool is_past_data = lseek(fd, lseek(fd, 0, SEEK_CUR), SEEK_DATA) < 0 && errno == ENXIO;
    return is_past_data ? 0 : read_more(context, out, size, e);
}

int state_read_file(struct state_reader *reader, const char *path, int fd, struct err *e)
{
    struct state_place place = {.name = path};
    struct byte_stream stream = {.more = read_more, .context = &fd, .fd = fd};
    uint8_t head[FORMAT_HEAD] = {0};
    ssize_t got = pread(fd, head, sizeof head, 0);
    if (got < 0) /* a pipe, which can be read only once */
        return read_unpacked(reader, &place, path, &stream, e);
    const struct stored_format *format = format_of(head, (size_t)got, path);
    uint8_t tail[FORMAT_TAIL];
    off_t size = format ? 0 : lseek(fd, 0, SEEK_END);
    if (size > FORMAT_TAIL && pread(fd, tail, sizeof tail, size - FORMAT_TAIL) == sizeof tail)
        format = format_of_tail(tail);
    lseek(fd, 0, SEEK_SET);
    if (format && format->packing == PACKING_SQLITE)
        return state_read_sqlite(reader, path, head, state_read_value, e);
    if (format) {
        place = unpack_whole(reader, &place, format, &stream);
        lseek(fd, 0, SEEK_SET);
    }
    stream.more = read_more_data;
    return state_give_stream(reader, &place, &stream, e);
}
