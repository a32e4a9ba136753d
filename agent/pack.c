#include "agent/pack.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "agent/tar.h"
#include "agent/tree.h"
#include "base/io.h"
#include "base/text.h"

enum { CHUNK = 64 << 10 };

struct packing {
    struct trail trail;
    size_t top_length;
    const struct exclusions *exclusions;
};

/* This is for a failure before the entry's header, so one that has gone can still be left out. */
static int cannot_read(const struct trail *trail, struct err *e)
{
    return errno == ENOENT ? 0 : err_sys(e, "cannot read %.300s", trail->path);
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

static void put_entry(char type, const char *path, const char *link, const struct stat *about)
{
    put_if_long('K', link);
    put_if_long('L', path);
    put_header(type, path, link, about, S_ISREG(about->st_mode) ? (uint64_t)about->st_size : 0);
}

static int pack_file(int parent_fd, const char *name, const struct stat *about,
                     const struct trail *trail, struct err *e)
{
    static char chunk[CHUNK];
    AUTO_FD int fd = tree_open_file(parent_fd, name);
    if (fd < 0)
        return cannot_read(trail, e);
    put_entry('0', trail->path, "", about);
    for (uint64_t left = (uint64_t)about->st_size, length; left > 0; left -= length) {
        length = MIN(left, sizeof chunk);
        if (io_read(fd, chunk, length) < 0)
            return errno == ENODATA
                       ? err_set(e, -EIO, "%.300s shrank while it was read", trail->path)
                       : err_sys(e, "cannot read %.300s", trail->path);
        put(chunk, length);
    }
    put_padding((uint64_t)about->st_size);
    return 0;
}

static int pack_link(int parent_fd, const char *name, const struct stat *about,
                     const struct trail *trail, struct err *e)
{
    static char link[PATH_MAX];
    if (tree_read_link(parent_fd, name, link) < 0)
        return cannot_read(trail, e);
    put_entry('2', trail->path, link, about);
    return 0;
}

static int pack_entry(int parent_fd, const char *name, struct packing *p, struct err *e)
{
    struct trail *trail = &p->trail;
    struct stat about;
    if (exclusions_match(p->exclusions, trail->path + p->top_length))
        return 0;
    if (fstatat(parent_fd, name, &about, AT_SYMLINK_NOFOLLOW) < 0)
        return cannot_read(trail, e);
    if (S_ISREG(about.st_mode))
        return pack_file(parent_fd, name, &about, trail, e);
    if (S_ISLNK(about.st_mode))
        return pack_link(parent_fd, name, &about, trail, e);
    if (!S_ISDIR(about.st_mode))
        return 0;

    AUTO(listing_free) struct dir_listing listing = {0};
    AUTO_FD int dir_fd = tree_open_directory(parent_fd, name);
    if (dir_fd < 0 || listing_read(dir_fd, &listing) < 0)
        return cannot_read(trail, e);
    put_entry('5', trail->path, "", &about);
    for (int i = 0; i < listing.count; i++) {
        const char *child = listing.entries[i]->d_name;
        if (trail_descend(trail, child, e) < 0 || pack_entry(dir_fd, child, p, e) < 0)
            return err_code(e);
        trail_ascend(trail);
    }
    return 0;
}

int pack_tree(int parent_fd, const char *name, const char *top, const struct exclusions *exclusions,
              struct err *e)
{
    static const char end_marker[2 * TAR_BLOCK];
    static char buffer[CHUNK];
    struct packing p = {.top_length = strlen(top), .exclusions = exclusions};
    setvbuf(stdout, buffer, _IOFBF, sizeof buffer);
    TEXT_COPY(p.trail.path, top);
    if (pack_entry(parent_fd, name, &p, e) < 0)
        return err_code(e);
    put(end_marker, sizeof end_marker);
    return fflush(stdout) != 0 || ferror(stdout) ? err_sys(e, "cannot send the archive") : 0;
}
