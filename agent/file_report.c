#include "agent/file_report.h"

#include <endian.h>
#include <grp.h>
#include <pwd.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "agent/spawn.h"
#include "base/buf.h"
#include "base/io.h"
#include "base/text.h"

static struct buf records;
static bool reader_has_gone, is_bare;

static void add_text(const char *text)
{
    buf_add_u32(&records, (uint32_t)strlen(text));
    buf_add_text(&records, text);
}

/* Returns where the record starts. */
static size_t begin_record(enum file_record kind)
{
    size_t start = records.length;
    buf_add_u32(&records, 0);
    buf_add_u8(&records, (uint8_t)kind);
    return start;
}

static void write_out(void)
{
    reader_has_gone |= records.failed || io_write(STDOUT_FILENO, records.bytes, records.length) < 0;
    buf_truncate(&records, 0);
}

static void end_record(size_t start)
{
    uint32_t length = htole32((uint32_t)(records.length - start - sizeof length));
    if (!records.failed)
        memcpy(records.bytes + start, &length, sizeof length);
    if (records.length >= WIRE_MAX_DATA)
        write_out();
}

/* A directory's files mostly have one owner, so the last answer is kept. */
struct known_name {
    uint32_t id;
    char text[256];
};

static const char *owner_name(uint32_t uid)
{
    static struct known_name last;
    if (*last.text && last.id == uid)
        return last.text;
    AUTO_FILE FILE *file = fopen("/etc/passwd", "re");
    const struct passwd *entry = NULL;
    while (file && (entry = fgetpwent(file)) && entry->pw_uid != uid)
        continue;
    last.id = uid;
    if (!entry || !TEXT_COPY(last.text, entry->pw_name))
        TEXT_FORMAT(last.text, "%u", uid);
    return last.text;
}

static const char *group_name(uint32_t gid)
{
    static struct known_name last;
    if (*last.text && last.id == gid)
        return last.text;
    AUTO_FILE FILE *file = fopen("/etc/group", "re");
    const struct group *entry = NULL;
    while (file && (entry = fgetgrent(file)) && entry->gr_gid != gid)
        continue;
    last.id = gid;
    if (!entry || !TEXT_COPY(last.text, entry->gr_name))
        TEXT_FORMAT(last.text, "%u", gid);
    return last.text;
}

/* An attribute that is not text, or for which the record has no room, is left out. */
static void add_attributes(const char *path)
{
    static char names[XATTR_LIST_MAX];
    char value[FILE_MAX_ATTRIBUTE_BYTES];
    size_t room_until = records.length + FILE_MAX_RECORD / 4;
    ssize_t length = listxattr(path, names, sizeof names);
    for (ssize_t at = 0; at < length && records.length < room_until;
         at += (ssize_t)strlen(names + at) + 1) {
        const char *key = text_after(names + at, FILE_ATTRIBUTE_PREFIX);
        ssize_t size = key ? getxattr(path, names + at, value, sizeof value - 1) : -1;
        if (size < 0 || memchr(value, '\0', (size_t)size))
            continue;
        value[size] = '\0';
        add_text(key);
        add_text(value);
    }
}

static void add_time(struct timespec time)
{
    buf_add_u64(&records, (uint64_t)time.tv_sec * 1000 + (uint64_t)time.tv_nsec / 1000000);
}

static void add_details(const char *path, const struct stat *own)
{
    char target[PATH_MAX] = "";
    struct stat followed = *own;
    if (S_ISLNK(own->st_mode) &&
        (is_bare || stat(path, &followed) < 0 || !realpath(path, target))) {
        ssize_t length = readlink(path, target, sizeof target - 1);
        target[length < 0 ? 0 : length] = '\0';
        followed = *own;
    }
    buf_add_u32(&records, followed.st_mode);
    buf_add_u8(&records, S_ISLNK(own->st_mode));
    buf_add_u32(&records, own->st_uid);
    buf_add_u32(&records, own->st_gid);
    buf_add_u64(&records, (uint64_t)followed.st_size);
    add_time(own->st_atim);
    add_time(own->st_mtim);
    add_time(own->st_ctim);
    add_text(is_bare ? "" : owner_name(own->st_uid));
    add_text(is_bare ? "" : group_name(own->st_gid));
    add_text(target);
    add_attributes(path);
}

void report_begin(const struct account *user)
{
    spawn_begin_output();
    size_t start = begin_record(RECORD_HOME);
    add_text(user->home);
    end_record(start);
}

void report_bare_details(void)
{
    is_bare = true;
}

int report_own(const char *path)
{
    struct stat about;
    if (lstat(path, &about) < 0)
        return 0;
    size_t start = begin_record(RECORD_OWN);
    add_details(path, &about);
    end_record(start);
    return 1;
}

int report_entry(const char *path, unsigned depth)
{
    struct stat about;
    if (lstat(path, &about) < 0)
        return 0;
    size_t start = begin_record(RECORD_ENTRY);
    buf_add_u32(&records, depth);
    add_text(strrchr(path, '/') + 1);
    add_details(path, &about);
    end_record(start);
    return 1;
}

void report_change(enum file_change change, const char *name, const char *path)
{
    struct stat about;
    size_t start = begin_record(RECORD_CHANGE);
    buf_add_u8(&records, (uint8_t)change);
    add_text(name);
    if (path && lstat(path, &about) == 0)
        add_details(path, &about);
    end_record(start);
}

void report_mark(void)
{
    end_record(begin_record(RECORD_MARK));
}

int report_flush(struct err *e)
{
    write_out();
    return reader_has_gone ? err_set(e, -EPIPE, "the host has stopped reading") : 0;
}
