#include "agent/tar.h"

#include <stddef.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

struct tar {
    FILE *input;
    uint64_t unread, padding; /* of the current entry */
};

#define err_malformed(e, what) err_set(e, -EBADMSG, "the archive is malformed: " what)

struct tar *tar_open(int fd)
{
    AUTO_FREE struct tar *tar = calloc(1, sizeof *tar);
    if (!tar || !(tar->input = fdopen(fd, "r"))) {
        close(fd);
        return NULL;
    }
    return TAKE(tar);
}

void tar_close(struct tar *tar)
{
    fclose(tar->input);
    free(tar);
}

static int read_exactly(struct tar *tar, void *out, size_t size, struct err *e)
{
    if (fread(out, 1, size, tar->input) < size)
        return err_set(e, -ENODATA, "the archive is cut short");
    return 0;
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

/* Returns 1, or 0 at the end of the archive. */
static int read_header(struct tar *tar, struct tar_header *header, struct err *e)
{
    if (skip_contents(tar, e) < 0 || read_exactly(tar, header, TAR_BLOCK, e) < 0)
        return err_code(e);
    if (sum_bytes(header, TAR_BLOCK) == 0) {
        /* The rest is read too, so that the sender does not meet a closed pipe. */
        while (getc(tar->input) != EOF)
            continue;
        return 0;
    }
    if (tar_checksum(header) != NUMBER_IN(header->checksum))
        return err_malformed(e, "a tar header has the wrong checksum");
    expect_contents(tar, NUMBER_IN(header->size));
    return 1;
}

static int read_long_name(struct tar *tar, char out[static PATH_MAX], struct err *e)
{
    if (tar->unread > PATH_MAX)
        return err_set(e, -ENAMETOOLONG, "a path is longer than %d bytes", PATH_MAX - 1);
    ssize_t length = tar_read(tar, out, PATH_MAX, e);
    if (length < 0)
        return (int)length;
    return memchr(out, '\0', (size_t)length) ? 0 : err_malformed(e, "a long name has no end");
}

static int complete_entry(const struct tar_header *header, struct tar_entry *entry, struct err *e)
{
    if (!*entry->path)
        TEXT_FORMAT(entry->path, "%.100s", header->name);
    if (!*entry->link)
        TEXT_FORMAT(entry->link, "%.100s", header->link);
    entry->size = NUMBER_IN(header->size);
    entry->mode = NUMBER_IN(header->mode) & 07777;
    if (!*entry->path)
        return err_malformed(e, "an entry has no name");

    if (header->type == '0')
        entry->type = TAR_FILE;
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
    for (;;) {
        struct tar_header header;
        int found = read_header(tar, &header, e);
        if (found <= 0)
            return found;
        if (header.type == 'L' || header.type == 'K') {
            if (read_long_name(tar, header.type == 'L' ? out->path : out->link, e) < 0)
                return err_code(e);
            continue;
        }
        return complete_entry(&header, out, e) < 0 ? err_code(e) : 1;
    }
}
