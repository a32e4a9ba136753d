#include "agent/tar.h"

#include <stddef.h>
#include <string.h>
#include <zlib.h>

#include "base/buf.h"
#include "base/text.h"

enum { MAX_EXTENSION = 1 << 20, READ_AHEAD = 64 << 10 };

struct tar {
    gzFile input;
    uint64_t unread, padding; /* of the current entry */
};

#define err_malformed(e, what) err_set(e, -EBADMSG, "the archive is malformed: " what)

struct tar *tar_open(int fd)
{
    AUTO_FREE struct tar *tar = calloc(1, sizeof *tar);
    if (!tar || !(tar->input = gzdopen(fd, "rb"))) {
        close(fd);
        return NULL;
    }
    gzbuffer(tar->input, READ_AHEAD);
    return TAKE(tar);
}

void tar_close(struct tar *tar)
{
    gzclose(tar->input);
    free(tar);
}

static int cut_short(struct err *e)
{
    return err_set(e, -ENODATA, "the archive is cut short");
}

/* Returns the count, which is short only where the input has ended well. */
static int read_up_to(struct tar *tar, void *out, size_t size, struct err *e)
{
    int count = gzread(tar->input, out, (unsigned)size), status;
    if (count == (int)size)
        return count;
    gzerror(tar->input, &status);
    if (status == Z_BUF_ERROR)
        return cut_short(e);
    return count < 0 || status != Z_OK ? err_malformed(e, "its gzip data is corrupt") : count;
}

static int read_exactly(struct tar *tar, void *out, size_t size, struct err *e)
{
    int count = read_up_to(tar, out, size, e);
    return count < 0 ? count : (size_t)count < size ? cut_short(e) : 0;
}

ssize_t tar_read(struct tar *tar, void *out, size_t size, struct err *e)
{
    if (size > tar->unread)
        size = tar->unread;
    tar->unread -= size;
    return read_exactly(tar, out, size, e) < 0 ? err_code(e) : (ssize_t)size;
}

static void expect_contents(struct tar *tar, uint64_t size)
{
    tar->unread = size;
    tar->padding = -size % TAR_BLOCK;
}

static int skip_contents(struct tar *tar, struct err *e)
{
    char scrap[TAR_BLOCK];
    ssize_t count;
    while ((count = tar_read(tar, scrap, sizeof scrap, e)) > 0)
        continue;
    return count < 0 ? (int)count : read_exactly(tar, scrap, tar->padding, e);
}

/* A number is octal text, or in GNU's big-endian form if it is too large for that. */
static uint64_t parse_number(const char *field, size_t size)
{
    uint64_t value = 0;
    size_t at = 0;
    if (field[0] & 0x80) {
        while (++at < size)
            value = value << 8 | (uint8_t)field[at];
        return value;
    }
    while (at < size && field[at] == ' ')
        at++;
    for (; at < size && field[at] >= '0' && field[at] <= '7'; at++)
        value = value << 3 | (uint64_t)(field[at] - '0');
    return value;
}

#define NUMBER_IN(field) parse_number(field, sizeof(field))

static uint64_t sum_bytes(const void *bytes, size_t length)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < length; i++)
        sum += ((const uint8_t *)bytes)[i];
    return sum;
}

uint64_t tar_checksum(const struct tar_header *header)
{
    return sum_bytes(header, TAR_BLOCK) + sizeof header->checksum * ' ' -
           sum_bytes(header->checksum, sizeof header->checksum);
}

/* Reads to the very end, where gzip's own checksum is. */
static int finish_archive(struct tar *tar, struct err *e)
{
    char scrap[TAR_BLOCK];
    int count;
    while ((count = read_up_to(tar, scrap, sizeof scrap, e)) > 0)
        continue;
    return count;
}

/* Returns 1, or 0 at the end of the archive. */
static int read_header(struct tar *tar, struct tar_header *header, struct err *e)
{
    int count = skip_contents(tar, e) < 0 ? err_code(e) : read_up_to(tar, header, TAR_BLOCK, e);
    if (count < 0)
        return count;
    if (count == 0 && !gzdirect(tar->input))
        return 0; /* no end marker, but gzip shows that nothing is missing */
    if (count < TAR_BLOCK)
        return count > 0 && gztell(tar->input) == count
                   ? err_malformed(e, "it is not a tar file, gzipped or plain")
                   : cut_short(e);
    if (sum_bytes(header, TAR_BLOCK) == 0)
        return finish_archive(tar, e);
    if (tar_checksum(header) != NUMBER_IN(header->checksum))
        return err_malformed(e, "a tar header has the wrong checksum");
    expect_contents(tar, NUMBER_IN(header->size));
    return 1;
}

static int set_path(char out[static PATH_MAX], const char *path, struct err *e)
{
    if (!text_copy(out, PATH_MAX, path))
        return err_set(e, -ENAMETOOLONG, "a path is longer than %d bytes", PATH_MAX - 1);
    return 0;
}

static int apply_pax_record(const char *record, struct tar_entry *entry, struct err *e)
{
    const char *value;
    if ((value = text_after(record, "path=")))
        return set_path(entry->path, value, e);
    if ((value = text_after(record, "linkpath=")))
        return set_path(entry->link, value, e);
    if ((value = text_after(record, "size=")) && !text_to_u64(value, &entry->size))
        return err_malformed(e, "a PAX size is not a number");
    if (text_after(record, "GNU.sparse."))
        return err_set(e, -ENOTSUP, "sparse entries are not supported");
    return 0;
}

/* Each record is "LENGTH key=value\n", and LENGTH counts all of it. */
static int apply_pax(struct buf *records, struct tar_entry *entry, struct err *e)
{
    for (size_t at = 0; at < records->length;) {
        char *record = records->bytes + at, *space;
        size_t length = strtoul(record, &space, 10);
        if (*space != ' ' || length > records->length - at ||
            length < (size_t)(space - record) + 2 || record[length - 1] != '\n')
            return err_malformed(e, "a PAX record has the wrong length");
        record[length - 1] = '\0';
        if (apply_pax_record(space + 1, entry, e) < 0)
            return err_code(e);
        at += length;
    }
    return 0;
}

static int read_extension(struct tar *tar, char type, struct tar_entry *entry, struct err *e)
{
    AUTO_BUF struct buf contents = {0};
    if (tar->unread > MAX_EXTENSION)
        return err_malformed(e, "an extended header is longer than 1 MiB");
    if (!buf_extend(&contents, tar->unread))
        return err_no_memory(e);
    if (tar_read(tar, contents.bytes, contents.length, e) < 0)
        return err_code(e);
    if (type == 'x')
        return apply_pax(&contents, entry, e);
    return type == 'g' ? 0 : set_path(type == 'L' ? entry->path : entry->link, contents.bytes, e);
}

static int complete_entry(const struct tar_header *header, struct tar_entry *entry, struct err *e)
{
    bool has_prefix = memcmp(header->magic, "ustar", sizeof header->magic) == 0 && *header->prefix;
    if (!*entry->path)
        TEXT_FORMAT(entry->path, "%.*s%s%.100s", has_prefix ? 155 : 0, header->prefix,
                    has_prefix ? "/" : "", header->name);
    if (!*entry->link)
        TEXT_FORMAT(entry->link, "%.100s", header->link);
    if (!entry->size)
        entry->size = NUMBER_IN(header->size);
    entry->mode = NUMBER_IN(header->mode) & 07777;
    entry->mtime = NUMBER_IN(header->mtime);
    if (!*entry->path)
        return err_malformed(e, "an entry has no name");

    if (header->type == '0' || header->type == '7' || header->type == '\0')
        entry->type = text_ends_with(entry->path, "/") ? TAR_DIRECTORY : TAR_FILE;
    else if (header->type == '5')
        entry->type = TAR_DIRECTORY;
    else if (header->type == '1' || header->type == '2')
        entry->type = header->type == '1' ? TAR_HARD_LINK : TAR_SYMLINK;
    else
        return err_set(e, -ENOTSUP, "%.300s is not a file, a directory or a link", entry->path);
    return 0;
}

int tar_next(struct tar *tar, struct tar_entry *out, struct err *e)
{
    out->path[0] = out->link[0] = '\0';
    out->size = 0;
    for (;;) {
        struct tar_header header;
        int found = read_header(tar, &header, e);
        if (found <= 0)
            return found;
        if (header.type && strchr("xgLK", header.type)) {
            if (read_extension(tar, header.type, out, e) < 0)
                return err_code(e);
            continue;
        }
        if (complete_entry(&header, out, e) < 0)
            return err_code(e);
        expect_contents(tar, out->size);
        return 1;
    }
}
