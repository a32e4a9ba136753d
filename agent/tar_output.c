#include "agent/tar_output.h"

#include <linux/limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/xattr.h>

#include "agent/tar.h"
#include "base/buf.h"
#include "base/io.h"
#include "base/text.h"

enum { CHUNK = 64 << 10 };

void tar_begin(void)
{
    static char buffer[CHUNK];
    setvbuf(stdout, buffer, _IOFBF, sizeof buffer);
}

/* A failure to write sticks to the stream, and is found at the end. */
static void put(const void *bytes, size_t length)
{
    fwrite(bytes, 1, length, stdout);
}

static void put_padding(uint64_t after)
{
    static const char zeros[TAR_BLOCK];
    put(zeros, -after % TAR_BLOCK);
}

/* A number is octal text, or in GNU's big-endian form if it is too large for that. */
static void set_number(char *field, size_t size, uint64_t value)
{
    if (text_format(field, size, "%0*jo", (int)size - 1, (uintmax_t)value))
        return;
    for (size_t at = size; at-- > 1; value >>= 8)
        field[at] = (char)(value & 0xff);
    field[0] = (char)0x80;
}

#define SET_NUMBER(field, value) set_number(field, sizeof(field), (uint64_t)(value))

static void put_header(char type, const char *path, const char *link, const struct stat *about,
                       uint64_t size)
{
    struct tar_header header = {.type = type, .magic = "ustar ", .version = " "};
    memcpy(header.name, path, strnlen(path, sizeof header.name));
    memcpy(header.link, link, strnlen(link, sizeof header.link));
    SET_NUMBER(header.mode, about->st_mode & 07777);
    SET_NUMBER(header.uid, about->st_uid);
    SET_NUMBER(header.gid, about->st_gid);
    SET_NUMBER(header.size, size);
    SET_NUMBER(header.mtime, MAX(about->st_mtime, 0));
    SET_NUMBER(header.checksum, tar_checksum(&header));
    put(&header, sizeof header);
}

static void put_if_long(char type, const char *text)
{
    size_t size = strlen(text) + 1;
    if (size <= sizeof((struct tar_header){0}).name)
        return;
    put_header(type, "././@LongLink", "", &(struct stat){0}, size);
    put(text, size);
    put_padding(size);
}

void tar_put_entry(char type, const char *path, const char *link, const struct stat *about)
{
    put_if_long('K', link);
    put_if_long('L', path);
    put_header(type, path, link, about, type == '0' ? (uint64_t)about->st_size : 0);
}

int tar_put_content(int fd, const char *path, const struct stat *about, struct err *e)
{
    static char chunk[CHUNK];
    for (uint64_t left = (uint64_t)about->st_size, length; left > 0; left -= length) {
        length = MIN(left, sizeof chunk);
        if (io_read(fd, chunk, length) < 0)
            return errno == ENODATA ? err_set(e, -EIO, "%.300s shrank while it was read", path)
                                    : err_sys(e, "cannot read %.300s", path);
        put(chunk, length);
    }
    put_padding((uint64_t)about->st_size);
    return 0;
}

/* Each record of a pax header begins with its own length, for which a fixed width is kept. */
void tar_put_xattrs(const char *path)
{
    static char names[XATTR_LIST_MAX], value[XATTR_SIZE_MAX];
    AUTO_BUF struct buf records = {0};
    ssize_t length = llistxattr(path, names, sizeof names);
    for (const char *name = names; length > 0 && name < names + length; name += strlen(name) + 1) {
        ssize_t size = lgetxattr(path, name, value, sizeof value);
        if (size < 0 || strchr(name, '='))
            continue;
        buf_format(&records, "%06zu SCHILY.xattr.%s=",
                   strlen("000000 SCHILY.xattr.=\n") + strlen(name) + (size_t)size, name);
        buf_add(&records, value, (size_t)size);
        buf_add_u8(&records, '\n');
    }
    if (records.length == 0)
        return;
    put_header('x', "././@PaxHeader", "", &(struct stat){0}, records.length);
    put(records.bytes, records.length);
    put_padding(records.length);
}

int tar_end(struct err *e)
{
    static const char end_marker[2 * TAR_BLOCK];
    put(end_marker, sizeof end_marker);
    return fflush(stdout) != 0 || ferror(stdout) ? err_sys(e, "cannot send the archive") : 0;
}
