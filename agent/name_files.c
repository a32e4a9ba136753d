#include "agent/name_files.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "agent/boot_steps.h"
#include "base/file.h"
#include "base/io.h"
#include "base/text.h"
#include "net/address_plan.h"

#define HOSTS "/etc/hosts"
#define RESOLVER "/etc/resolv.conf"
#define LOCALHOST_V4 "127.0.0.1 localhost\n"
#define LOCALHOST_V6 "::1 localhost ip6-localhost\n"
#define HOSTNAME_NOTE " # renewed at each start\n"
#define NAMESERVER "nameserver " ADDRESS_PLAN_GATEWAY "\n"
/* Until /etc has this attribute, its resolv.conf is that of the machine that built the image. */
#define STARTED_BEFORE "user.firsthand.started"

struct line {
    const char *at;
    size_t length; /* with the newline */
};

static bool next_line(const struct buf *file, struct line *line)
{
    const char *end = buf_text(file) + file->length;
    line->at = line->at ? line->at + line->length : buf_text(file);
    const char *newline = memchr(line->at, '\n', (size_t)(end - line->at));
    line->length = (size_t)((newline ? newline + 1 : end) - line->at);
    return line->length > 0;
}

static bool ends_with(struct line line, const char *text)
{
    size_t length = strlen(text);
    return line.length >= length && memcmp(line.at + line.length - length, text, length) == 0;
}

static bool is_line(struct line line, const char *text)
{
    return line.length == strlen(text) && ends_with(line, text);
}

/* Whether the word stands anywhere outside a comment. */
static bool mentions(const struct buf *file, const char *word)
{
    for (struct line line = {0}; next_line(file, &line);) {
        if (memmem(line.at, strcspn(line.at, "#;\n"), word, strlen(word)))
            return true;
    }
    return false;
}

static void append(struct buf *file, const char *lines)
{
    if (file->length && file->bytes[file->length - 1] != '\n')
        buf_add_u8(file, '\n');
    buf_add_text(file, lines);
}

/* The line's width is fixed, so a new name moves none of the tenant's lines, even in a crash. */
static void compose_hosts(const struct buf *old, const char *hostname, struct buf *out)
{
    char ours[160];
    TEXT_FORMAT(ours, "127.0.1.1 %-*s" HOSTNAME_NOTE, BOOT_HOSTNAME_SIZE - 1, hostname);
    for (struct line line = {0}; next_line(old, &line);) {
        if (ends_with(line, HOSTNAME_NOTE)) {
            buf_add_text(out, ours);
            *ours = '\0';
        } else {
            buf_add(out, line.at, line.length);
        }
    }
    if (!mentions(old, "localhost"))
        append(out, LOCALHOST_V4 LOCALHOST_V6);
    if (*ours)
        append(out, ours);
}

/* Returns false for a file that is too large to look at. Whatever is no file reads as empty. */
static bool load(const char *path, struct buf *out)
{
    struct err unreadable;
    struct stat about;
    if (stat(path, &about) == 0 && S_ISREG(about.st_mode))
        return file_read(AT_FDCWD, path, NAME_FILE_MAX_SIZE, out, &unreadable) == 0;
    unlink(path);
    return true;
}

static int store(const char *path, const struct buf *old, const struct buf *new, struct err *e)
{
    if (buf_check(new, e) < 0)
        return err_code(e);
    if (old->length == new->length && memcmp(buf_text(old), buf_text(new), new->length) == 0)
        return 0;
    AUTO_FD int fd = open(path, O_WRONLY | O_CREAT | O_NONBLOCK | O_CLOEXEC, 0644);
    if (fd >= 0 && io_write(fd, buf_text(new), new->length) == 0 &&
        ftruncate(fd, (off_t) new->length) == 0)
        return 0;
    if (fd >= 0 && new->length > old->length && ftruncate(fd, (off_t)old->length) < 0)
        boot_warn("cannot put %s back as it was", path);
    /* A full disk must not keep the sandbox from starting, or nobody could make room on it. */
    if (boot_cover(path, buf_text(new), e) < 0)
        boot_warn("%s", e->text);
    return 0;
}

static int update_hosts(const struct boot_config *boot, struct err *e)
{
    AUTO_BUF struct buf old = {0}, new = {0};
    if (!load(HOSTS, &old))
        return 0;
    compose_hosts(&old, boot->hostname, &new);
    return boot->build_step ? boot_cover(HOSTS, buf_text(&new), e) : store(HOSTS, &old, &new, e);
}

static int update_resolver(const struct boot_config *boot, struct err *e)
{
    AUTO_BUF struct buf old = {0}, new = {0};
    if (!load(RESOLVER, &old))
        return 0;
    if (getxattr("/etc", STARTED_BEFORE, NULL, 0) >= 0)
        buf_add(&new, buf_text(&old), old.length);
    else if (!boot->build_step)
        setxattr("/etc", STARTED_BEFORE, "", 0, 0);
    if (boot->network && !mentions(&new, "nameserver"))
        append(&new, NAMESERVER);
    return boot->build_step ? boot_cover(RESOLVER, buf_text(&new), e)
                            : store(RESOLVER, &old, &new, e);
}

int name_files_update(const struct boot_config *boot, struct err *e)
{
    return update_hosts(boot, e) < 0 ? err_code(e) : update_resolver(boot, e);
}

bool is_name_file(const char *path)
{
    return text_equal(path, HOSTS) || text_equal(path, RESOLVER);
}

void name_file_own_lines(const struct buf *file, struct buf *out)
{
    for (struct line line = {0}; next_line(file, &line);) {
        if (!ends_with(line, HOSTNAME_NOTE) && !is_line(line, LOCALHOST_V4) &&
            !is_line(line, LOCALHOST_V6) && !is_line(line, NAMESERVER))
            buf_add(out, line.at, line.length);
    }
}
