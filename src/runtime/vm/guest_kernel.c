#include "runtime/vm/guest_kernel.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/io.h"
#include "base/text.h"
#include "base/units.h"
#include "runtime/boot_config.h"
#include "runtime/vm/cpio.h"
#include "runtime/vm/kernel_elf.h"
#include "runtime/vm/kernel_source.h"

/* The number is the version of the layout, and of the set of drivers. */
#define CACHE_NAME "firsthand/kernel-1"
#define SYSTEM_CACHE "/var/cache/" CACHE_NAME
#define IMAGE_FILE "vmlinuz"
#define MODULES_FILE "modules.cpio"
/* The number rises when we come to want more modules, so that `vm prepare` takes them anew. */
#define OPTIONAL_MODULES_FILE "optional-modules.3.cpio"
#define RELEASE_FILE "release" /* written last */
#define SCRATCH_DIR "scratch"
#define MAX_FILE_SIZE (256 * MIB)

static const char *setting(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static void own_cache(char out[static PATH_MAX])
{
    if (setting("FIRSTHAND_KERNEL_DIR"))
        text_copy(out, PATH_MAX, setting("FIRSTHAND_KERNEL_DIR"));
    else if (geteuid() != 0 && setting("XDG_CACHE_HOME"))
        text_format(out, PATH_MAX, "%s/" CACHE_NAME, setting("XDG_CACHE_HOME"));
    else if (geteuid() != 0 && setting("HOME"))
        text_format(out, PATH_MAX, "%s/.cache/" CACHE_NAME, setting("HOME"));
    else
        text_copy(out, PATH_MAX, SYSTEM_CACHE);
}

static bool is_filled(struct guest_kernel *kernel)
{
    struct err absent;
    char path[PATH_MAX];
    AUTO_BUF struct buf release = {0};
    TEXT_FORMAT(path, "%s/" OPTIONAL_MODULES_FILE, kernel->directory);
    kernel->has_optional_modules = access(path, F_OK) == 0;
    TEXT_FORMAT(path, "%s/" RELEASE_FILE, kernel->directory);
    return file_read(AT_FDCWD, path, sizeof kernel->release - 1, &release, &absent) == 0 &&
           TEXT_COPY(kernel->release, buf_text(&release));
}

int guest_kernel_find(struct guest_kernel *out, struct err *e)
{
    own_cache(out->directory);
    if (is_filled(out))
        return 0;
    if (!setting("FIRSTHAND_KERNEL_DIR") && TEXT_COPY(out->directory, SYSTEM_CACHE) &&
        is_filled(out))
        return 0;
    return err_set(e, -ENOENT, "there is no kernel for microVMs yet; run `firsthand vm prepare`");
}

int guest_kernel_check_modules(const struct guest_kernel *kernel, struct err *e)
{
    if (kernel->has_optional_modules)
        return 0;
    return err_set(
        e, -ENOENT,
        "the guests' kernel has no modules for Docker, FUSE, tunnels, Firecracker or giving memory "
        "back; run `firsthand vm prepare`, and reload the daemon");
}

static int open_locked(const char *directory, int lock, struct err *e)
{
    AUTO_FD int dir = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (dir < 0 || TEMP_FAILURE_RETRY(flock(dir, lock)) < 0)
        return err_sys(e, "opening %s", directory);
    return fd_take(&dir);
}

/* The directories are readable by all, so that daemons without root can share the cache. */
static void make_directories(const char *directory)
{
    char path[PATH_MAX];
    for (size_t end = 1; end <= strlen(directory); end++) {
        if ((directory[end] == '/' || directory[end] == '\0') &&
            TEXT_FORMAT(path, "%.*s", (int)end, directory) && mkdir(path, 0755) == 0)
            chmod(path, 0755);
    }
}

static int download(const char *directory, int dir_fd, struct kernel_files *out, struct err *e)
{
    struct err later;
    char scratch[PATH_MAX];
    TEXT_FORMAT(scratch, "%s/" SCRATCH_DIR, directory);
    if (file_remove_tree(dir_fd, SCRATCH_DIR, e) < 0)
        return err_code(e);
    if (mkdirat(dir_fd, SCRATCH_DIR, 0755) < 0)
        return err_sys(e, "making %s", scratch);
    int result = kernel_from_packages(scratch, out, e);
    file_remove_tree(dir_fd, SCRATCH_DIR, &later);
    return result;
}

static int keep(int dir_fd, const char *name, const void *bytes, size_t length, struct err *e)
{
    if (file_replace(dir_fd, name, bytes, length, 0644, e) < 0)
        return err_code(e);
    return fchmodat(dir_fd, name, 0644, 0) < 0 ? err_sys(e, "sharing %s", name) : 0;
}

int guest_kernel_prepare(enum kernel_source source, bool replace, struct guest_kernel *out,
                         struct err *e)
{
    if (!replace && guest_kernel_find(out, e) == 0)
        return 0;
    AUTO(kernel_files_free) struct kernel_files files = {0};
    bool installed = source != KERNEL_PACKAGED && kernel_from_tree("", &files, e) == 0;
    if (!installed && source == KERNEL_INSTALLED)
        return err_code(e);
    own_cache(out->directory);
    make_directories(out->directory);
    AUTO_FD int dir = open_locked(out->directory, LOCK_EX, e);
    if (dir < 0)
        return dir;
    if (!replace && is_filled(out))
        return 0;
    if (!installed && download(out->directory, dir, &files, e) < 0)
        return err_code(e);
    TEXT_COPY(out->release, files.release);
    out->has_optional_modules = true;
    if (file_remove_tree(dir, RELEASE_FILE, e) < 0 ||
        keep(dir, IMAGE_FILE, files.image.bytes, files.image.length, e) < 0 ||
        keep(dir, MODULES_FILE, files.modules.bytes, files.modules.length, e) < 0 ||
        keep(dir, OPTIONAL_MODULES_FILE, files.optional_modules.bytes,
             files.optional_modules.length, e) < 0 ||
        keep(dir, RELEASE_FILE, files.release, strlen(files.release), e) < 0)
        return err_wrap(e, "filling %s", out->directory);
    return 0;
}

static int make_read_only_file(const char *name, const struct buf *content, struct err *e)
{
    if (buf_check(content, e) < 0)
        return err_code(e);
    AUTO_FD int fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0 || io_write(fd, content->bytes, content->length) < 0 ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL) < 0)
        return err_sys(e, "holding the %s in memory", name);
    return fd_take(&fd);
}

int guest_kernel_load(const struct guest_kernel *kernel, enum kernel_form form, int agent_fd,
                      struct message_fds *fds, struct err *e)
{
    static const char *const directories[] = {BOOT_DIRECTORIES};
    AUTO_BUF struct buf image = {0}, elf = {0}, initramfs = {0}, agent = {0};
    AUTO_FD int dir = open_locked(kernel->directory, LOCK_SH, e);
    if (dir < 0 || file_read(dir, IMAGE_FILE, MAX_FILE_SIZE, &image, e) < 0 ||
        file_read(dir, MODULES_FILE, MAX_FILE_SIZE, &initramfs, e) < 0 ||
        (kernel->has_optional_modules &&
         file_read(dir, OPTIONAL_MODULES_FILE, MAX_FILE_SIZE, &initramfs, e) < 0))
        return err_wrap(e, "reading the kernel (`firsthand vm prepare --update` fetches it anew)");
    if (file_read_fd(agent_fd, MAX_FILE_SIZE, &agent, e) < 0)
        return err_wrap(e, "reading the agent");
    for (size_t i = 0; i < COUNT_OF(directories); i++)
        cpio_add(&initramfs, directories[i], S_IFDIR | 0755, NULL);
    cpio_add(&initramfs, "init", S_IFREG | 0555, &agent);
    cpio_end(&initramfs);
    bool as_elf = form == KERNEL_AS_ELF;
    if ((as_elf && kernel_elf_unpack(&image, &elf, e) < 0) ||
        (fds->fd[fds->count++] = make_read_only_file("kernel", as_elf ? &elf : &image, e)) < 0 ||
        (fds->fd[fds->count++] = make_read_only_file("initramfs", &initramfs, e)) < 0)
        return err_code(e);
    if (as_elf)
        return 0;
    buf_truncate(&image, MIN(image.length, 64 * KIB));
    return (fds->fd[fds->count++] = make_read_only_file("kernel-head", &image, e)) < 0 ? err_code(e)
                                                                                       : 0;
}
