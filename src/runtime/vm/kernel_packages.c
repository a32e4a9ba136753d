/* kernel_packages.c: downloads a kernel with apt, which checks signatures. It installs nothing. */
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/mman.h>

#include "base/file.h"
#include "base/process.h"
#include "base/text.h"
#include "base/units.h"
#include "runtime/vm/kernel_source.h"

#define MAX_PACKAGES 4
#define PACKAGE_NAME_SIZE 128

/* The metapackages of Debian and of Ubuntu each depend on the current kernel. */
static const char *const metapackages[] = {"linux-image-cloud-amd64", "linux-image-virtual"};
static const char *const kernel_parts[] = {"linux-image-", "linux-modules-", "linux-binary-"};

struct packages {
    char names[MAX_PACKAGES][PACKAGE_NAME_SIZE];
    size_t count;
};

/* Runs a program in `directory`. Its output goes to `out`, and into the error if it fails. */
static int run(const char *directory, const char *const words[static 3], const char *operand,
               struct buf *out, struct err *e)
{
    AUTO_FD int output = memfd_create("output", MFD_CLOEXEC);
    if (output < 0)
        return err_sys(e, "making a file for the output of %s", words[0]);
    const int fds[] = {-1, output, output};
    const char *const argv[] = {"env",    "--chdir", directory, "LC_ALL=C", words[0],
                                words[1], words[2],  operand,   NULL};
    struct process_spec spec = {.argv = argv, .fds = fds, .fd_count = COUNT_OF(fds)};
    AUTO(process_end) struct process child = {0};
    if (process_start(&spec, &child, e) < 0)
        return err_code(e);
    int status = process_wait(&child, PROCESS_NO_DEADLINE, e);
    if (status < 0 || lseek(output, 0, SEEK_SET) < 0 || file_read_fd(output, MIB, out, e) < 0)
        return err_wrap(e, "running %s", words[0]);
    return status == 0 ? 0 : err_set(e, -EIO, "%s failed: %.400s", words[0], buf_text(out));
}

static bool is_kernel_part(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(kernel_parts); i++) {
        const char *version = text_after(name, kernel_parts[i]);
        if (version && *version >= '0' && *version <= '9')
            return true;
    }
    return false;
}

static void add_needs_of(const char *package, struct packages *list)
{
    struct err unknown_here;
    AUTO_BUF struct buf text = {0};
    if (run("/", (const char *[]){"apt-cache", "depends", "--important"}, package, &text,
            &unknown_here) < 0)
        return;
    for (char *rest = text.bytes, *line; (line = strsep(&rest, "\n"));) {
        const char *name = text_after(line, "  Depends: ");
        if (name && is_kernel_part(name) && list->count < MAX_PACKAGES)
            text_copy(list->names[list->count++], PACKAGE_NAME_SIZE, name);
    }
}

static int unpack(void *scratch, int dir_fd, const char *name, struct err *e)
{
    AUTO_BUF struct buf output = {0};
    if (!text_ends_with(name, ".deb"))
        return 0;
    return run(scratch, (const char *[]){"dpkg-deb", "--extract", name}, "tree", &output, e);
}

int kernel_from_packages(const char *scratch, struct kernel_files *out, struct err *e)
{
    struct packages list = {0};
    for (size_t i = 0; i < COUNT_OF(metapackages) && list.count == 0; i++)
        add_needs_of(metapackages[i], &list);
    if (list.count == 0)
        return err_set(e, -ENOENT,
                       "apt knows neither %s nor %s; run `apt-get update`, or install a kernel "
                       "with virtio drivers into /boot",
                       metapackages[0], metapackages[1]);
    add_needs_of(list.names[0], &list);
    for (size_t i = 0; i < list.count; i++) {
        AUTO_BUF struct buf output = {0};
        if (run(scratch, (const char *[]){"apt-get", "-qq", "download"}, list.names[i], &output,
                e) < 0)
            return err_wrap(e, "downloading %s (`apt-get update` may help)", list.names[i]);
    }
    char tree[PATH_MAX];
    TEXT_FORMAT(tree, "%s/tree", scratch);
    AUTO_FD int dir = open(scratch, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (dir < 0)
        return err_sys(e, "opening %s", scratch);
    return dir_each(dir, unpack, (void *)scratch, e) < 0 ? err_code(e)
                                                         : kernel_from_tree(tree, out, e);
}
