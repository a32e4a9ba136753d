#include "agent/modprobe.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <zstd.h>

#include "agent/boot_steps.h"
#include "base/file.h"
#include "base/text.h"
#include "base/units.h"

#define MODULES_DIR BOOT_OWN_DIR "/modules"
#define MAX_FILE_SIZE (64 * MIB)

enum { MISC_MAJOR = 10, MAX_DEPTH = 16 };

/* Opening one of these makes the kernel ask for its driver. */
static const struct {
    const char *path;
    unsigned minor;
    mode_t mode;
} devices[] = {
    {"/dev/fuse", 229, 0666}, {"/dev/net/tun", 200, 0666}, {"/dev/loop-control", 237, 0660}};

static const char *directory = MODULES_DIR;

static int insert(const char *name, struct err *e)
{
    char path[128];
    AUTO_BUF struct buf packed = {0}, module = {0};
    TEXT_FORMAT(path, "/sys/module/%s/initstate", name);
    if (access(path, F_OK) == 0)
        return 0;
    TEXT_FORMAT(path, "%s/%s", directory, name);
    /* A module that has no file is built in, or was loaded at the boot. */
    if (file_read(AT_FDCWD, path, MAX_FILE_SIZE, &packed, e) < 0)
        return e->code == -ENOENT ? 0 : err_code(e);
    unsigned long long size = ZSTD_getFrameContentSize(packed.bytes, packed.length);
    if (size > MAX_FILE_SIZE || !buf_extend(&module, size) ||
        ZSTD_decompress(module.bytes, size, packed.bytes, packed.length) != size)
        return err_set(e, -EIO, "cannot unpack the module %s", name);
    if (syscall(SYS_init_module, module.bytes, size, "") < 0 && errno != EEXIST)
        return err_sys(e, "cannot load the module %s", name);
    return 0;
}

/* Returns the part of a line of the index up to the next space, and moves past it. */
static const char *take_word(const char **line, char out[static 1024])
{
    size_t length = strcspn(*line, " \n");
    text_format(out, 1024, "%.*s", (int)length, *line);
    *line += length + ((*line)[length] == ' ');
    return out;
}

static bool has_alias(const char *aliases, const char *wanted)
{
    for (char alias[1024]; *take_word(&aliases, alias);) {
        if (fnmatch(alias, wanted, 0) == 0)
            return true;
    }
    return false;
}

/* Loads each module that answers to the name, after those that it needs. Returns their count. */
static int load(const char *index, const char *wanted, unsigned depth, struct err *e)
{
    int count = 0;
    for (const char *line = index; *line; line = strchr(line, '\n') + 1) {
        char name[1024], needs[1024];
        take_word(&line, name);
        take_word(&line, needs);
        if (!text_equal(name, wanted) && !has_alias(line, wanted))
            continue;
        for (char *rest = needs, *need; depth < MAX_DEPTH && (need = strsep(&rest, ","));) {
            if (*need && load(index, need, depth + 1, e) < 0)
                return err_code(e);
        }
        if (insert(name, e) < 0)
            return err_code(e);
        count++;
    }
    return count;
}

static int load_by_name(char *wanted, struct err *e)
{
    AUTO_BUF struct buf index = {0};
    char path[128];
    TEXT_FORMAT(path, "%s/" BOOT_MODULE_INDEX, directory);
    if (file_read(AT_FDCWD, path, MAX_FILE_SIZE, &index, e) < 0)
        return err_code(e);
    module_name_normalise(wanted);
    int count = load(buf_text(&index), wanted, 0, e);
    return count == 0 ? err_set(e, -ENOENT, "the host supplies no module %.100s", wanted) : count;
}

int modprobe_at_boot(const char *name, struct err *e)
{
    char wanted[64];
    TEXT_COPY(wanted, name);
    directory = "/" BOOT_OPTIONAL_MODULES;
    return load_by_name(wanted, e) < 0 ? err_code(e) : 0;
}

int modprobe_main(int count, char **words)
{
    struct err e;
    if (load_by_name(words[count - 1], &e) > 0)
        return 0;
    fprintf(stderr, "modprobe: %s\n", e.text);
    return 1;
}

/* kmod runs an `install` command in place of looking for the module's file. */
static int configure_kmod(const struct buf *index, struct err *e)
{
    AUTO_BUF struct buf commands = {0};
    for (const char *line = buf_text(index); *line; line = strchr(line, '\n') + 1) {
        char name[1024];
        take_word(&line, name);
        buf_format(&commands, "install %s " MODPROBE_PROGRAM " %s\n", name, name);
    }
    mkdir("/run/modprobe.d", 0755);
    return boot_write("/run/modprobe.d/firsthand.conf", buf_text(&commands), e);
}

int modprobe_set_up(struct err *e)
{
    AUTO_BUF struct buf index = {0};
    /* A kernel that an earlier release prepared comes without these modules. */
    if (file_read(AT_FDCWD, "/" BOOT_OPTIONAL_MODULES "/" BOOT_MODULE_INDEX, MAX_FILE_SIZE, &index,
                  e) < 0)
        return e->code == -ENOENT ? 0 : err_code(e);
    if (mkdir(MODULES_DIR, 0755) < 0 || mknod(MODPROBE_PROGRAM, S_IFREG | 0755, 0) < 0 ||
        mount("/" BOOT_OPTIONAL_MODULES, MODULES_DIR, NULL, MS_BIND, NULL) < 0 ||
        mount("/init", MODPROBE_PROGRAM, NULL, MS_BIND, NULL) < 0)
        return err_sys(e, "keeping the kernel's modules in reach");
    mkdir("/dev/net", 0755);
    for (size_t i = 0; i < COUNT_OF(devices); i++) {
        mknod(devices[i].path, S_IFCHR, makedev(MISC_MAJOR, devices[i].minor));
        chmod(devices[i].path, devices[i].mode);
    }
    if (configure_kmod(&index, e) < 0)
        return err_code(e);
    return boot_write("/proc/sys/kernel/modprobe", MODPROBE_PROGRAM, e);
}
