#include "runtime/vm/firecracker_program.h"

#include <elf.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/process.h"
#include "base/scope.h"
#include "base/text.h"
#include "runtime/host.h"

#define OLDEST_VERSION "1.16"
#define WHERE_TO_GET                                                                               \
    "put Firecracker " OLDEST_VERSION " or later, from "                                           \
    "https://github.com/firecracker-microvm/firecracker/releases, in /usr/local/bin/firecracker"

/* Whoever can replace the program gets every guest. Others cannot in a directory like /tmp. */
static int check_owners(const char *program, struct err *e)
{
    char path[PATH_MAX];
    TEXT_COPY(path, program);
    for (char *last; (last = strrchr(path, '/')); *last = '\0') {
        struct stat status;
        if (stat(path, &status) < 0)
            return err_sys(e, "looking at %s", path);
        bool is_sticky = S_ISDIR(status.st_mode) && (status.st_mode & S_ISVTX);
        if (status.st_uid != 0 || (!is_sticky && (status.st_mode & (S_IWGRP | S_IWOTH))))
            return err_set(e, -EPERM,
                           "others than root could replace firecracker; give %s to root, and let "
                           "nobody else write to it",
                           path);
    }
    return 0;
}

/*
 * Its makers' builds are static, so the jail needs no libraries. A build for glibc, which is not,
 * comes with empty seccomp filters.
 */
static int check_static(int fd, const char *program, struct err *e)
{
    Elf64_Ehdr file;
    bool fits =
        io_read_at(fd, &file, sizeof file, 0) == 0 && memcmp(file.e_ident, ELFMAG, SELFMAG) == 0;
    for (unsigned i = 0; fits && i < file.e_phnum; i++) {
        Elf64_Phdr part;
        fits = io_read_at(fd, &part, sizeof part, file.e_phoff + i * sizeof part) == 0 &&
               part.p_type != PT_INTERP;
    }
    return fits ? 0 : err_set(e, -ENOEXEC, "%s is no static program; " WHERE_TO_GET, program);
}

int firecracker_open_program(const char *program, struct err *e)
{
    char target[PATH_MAX];
    AUTO_FD int fd = realpath(program, target) ? open(target, O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0)
        return err_sys(e, "opening %s", program);
    if (check_owners(program, e) < 0 || check_owners(target, e) < 0 ||
        check_static(fd, program, e) < 0)
        return err_code(e);
    return fd_take(&fd);
}

static char found[PATH_MAX];

static void search_path(void)
{
    struct err missing;
    if (process_find("firecracker", "", getenv("PATH"), found, &missing) < 0)
        *found = '\0';
}

/* PATH is searched once, as root. A later search could find another program than the launcher's. */
int firecracker_find(char path[static PATH_MAX], struct err *e)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, search_path);
    if (!*found)
        return err_set(e, -ENOENT, "firecracker is not on PATH; " WHERE_TO_GET);
    memcpy(path, found, PATH_MAX);
    AUTO_FD int fd = firecracker_open_program(path, e);
    return fd < 0 ? fd : 0;
}

int firecracker_check_version(const char *program, const char *version, struct err *e)
{
    if (strverscmp(version, OLDEST_VERSION) < 0)
        return err_set(e, -ENOSYS, "%s is version %s, which is too old; " WHERE_TO_GET, program,
                       version);
    return 0;
}

int firecracker_check_program(struct err *e)
{
    char program[PATH_MAX], version[HOST_VERSION_SIZE];
    if (firecracker_find(program, e) < 0 ||
        host_ask_version(program, FIRECRACKER_VERSION_FOLLOWS, version, e) < 0)
        return err_code(e);
    return firecracker_check_version(program, version, e);
}

int firecracker_check_root(struct err *e)
{
    if (geteuid() != 0)
        return err_set(e, -EPERM, "Firecracker's jail needs root; use sudo, or --vmm qemu");
    return 0;
}

int firecracker_check_host(struct err *e)
{
    if (firecracker_check_program(e) < 0 || firecracker_check_root(e) < 0)
        return err_code(e);
    if (host_check_kvm(e) < 0)
        return err_wrap(e, "Firecracker needs KVM, which --vmm qemu does not");
    return host_check_vm(e);
}
