/*
 * Preloaded into a daemon and its disk servers: makes the Nth write, sync, rename or removal of a
 * file go wrong. The count is shared through the file that FIRSTHAND_TEST_FAULTS names, which
 * tests/harness/faults.py writes.
 */
#undef _FILE_OFFSET_BITS /* both spellings of pwrite are wrapped */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum fault { NONE, FAIL_ONCE, SHORT_ONCE, FULL_FROM_NOW, DIE, STUTTER, HANG };

static struct orders {
    _Atomic int32_t fault, kinds, calls_left, fired;
    _Atomic int32_t victim; /* the process in which it last fired */
} * orders;

__attribute__((constructor)) static void read_orders(void)
{
    const char *path = getenv("FIRSTHAND_TEST_FAULTS"), *name = program_invocation_short_name;
    if (!path || (strcmp(name, "firsthand-hooked") != 0 && strcmp(name, "firsthand-disk") != 0))
        return;
    int fd = open(path, O_RDWR | O_CLOEXEC);
    orders = mmap(NULL, sizeof *orders, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (orders == MAP_FAILED)
        abort();
    close(fd);
}

static bool is_stored_file(int fd)
{
    struct stat status;
    return fd > STDERR_FILENO && fstat(fd, &status) == 0 &&
           (S_ISREG(status.st_mode) || S_ISDIR(status.st_mode));
}

enum call { CALL_WRITE = 1, CALL_SYNC = 2, CALL_RENAME = 4, CALL_REMOVE = 8 };

/* Returns an errno for the call to fail with, or 0. It may shorten `length`. */
static int decide(enum call call, int fd, size_t *length)
{
    enum fault fault = orders ? (enum fault)orders->fault : NONE;
    if (fault == NONE || !(orders->kinds & (int32_t)call) || !is_stored_file(fd))
        return 0;
    if (fault == HANG && strcmp(program_invocation_short_name, "firsthand-disk") != 0)
        return 0;
    int32_t left = --orders->calls_left;
    bool lasts = fault == FULL_FROM_NOW || fault == STUTTER;
    if (left > 0 || (left < 0 && !lasts))
        return 0;
    orders->victim = getpid();
    orders->fired++;
    while (fault == HANG && orders->fault == HANG)
        usleep(10000);
    if (fault == HANG)
        return 0;
    if (fault == DIE)
        _exit(137);
    if (fault == FULL_FROM_NOW)
        return call == CALL_REMOVE ? 0 : ENOSPC;
    if (fault == FAIL_ONCE)
        return EIO;
    if (call == CALL_WRITE && fault == STUTTER && left % 2)
        return EINTR;
    if (call == CALL_WRITE)
        *length -= *length / 3;
    return 0;
}

#define PASS_ON(name, call, fd, length, ...)                                                       \
    int failure = decide(call, fd, length);                                                        \
    if (!failure)                                                                                  \
        return ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))(__VA_ARGS__);                         \
    errno = failure;                                                                               \
    return -1

ssize_t write(int fd, const void *bytes, size_t length)
{
    PASS_ON(write, CALL_WRITE, fd, &length, fd, bytes, length);
}

ssize_t pwrite(int fd, const void *bytes, size_t length, off_t offset)
{
    PASS_ON(pwrite, CALL_WRITE, fd, &length, fd, bytes, length, offset);
}

ssize_t pwrite64(int fd, const void *bytes, size_t length, off64_t offset)
{
    PASS_ON(pwrite64, CALL_WRITE, fd, &length, fd, bytes, length, offset);
}

int fsync(int fd)
{
    PASS_ON(fsync, CALL_SYNC, fd, NULL, fd);
}

int fdatasync(int fd)
{
    PASS_ON(fdatasync, CALL_SYNC, fd, NULL, fd);
}

int renameat(int from_fd, const char *from, int to_fd, const char *to)
{
    PASS_ON(renameat, CALL_RENAME, to_fd, NULL, from_fd, from, to_fd, to);
}

int unlinkat(int dir_fd, const char *name, int flags)
{
    PASS_ON(unlinkat, CALL_REMOVE, dir_fd, NULL, dir_fd, name, flags);
}
