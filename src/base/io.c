#include "base/io.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <unistd.h>

#include "base/clock.h"

static int fail_with(int number)
{
    errno = number;
    return -number;
}

/* Accounts for one system call's result. */
static int advance(ssize_t count, size_t *done)
{
    if (count < 0)
        return errno == EINTR ? 0 : -errno;
    if (count == 0)
        return fail_with(ENODATA);
    *done += (size_t)count;
    return 0;
}

int io_read(int fd, void *out, size_t length)
{
    int result = 0;
    for (size_t done = 0; done < length && result == 0;)
        result = advance(read(fd, (char *)out + done, length - done), &done);
    return result;
}

int io_write(int fd, const void *bytes, size_t length)
{
    int result = 0;
    for (size_t done = 0; done < length && result == 0;)
        result = advance(write(fd, (const char *)bytes + done, length - done), &done);
    return result;
}

int io_read_at(int fd, void *out, size_t length, uint64_t offset)
{
    int result = 0;
    for (size_t done = 0; done < length && result == 0;) {
        ssize_t count = pread(fd, (char *)out + done, length - done, (off_t)(offset + done));
        result = advance(count, &done);
    }
    return result;
}

int io_write_at(int fd, const void *bytes, size_t length, uint64_t offset)
{
    int result = 0;
    for (size_t done = 0; done < length && result == 0;) {
        const char *rest = (const char *)bytes + done;
        result = advance(pwrite(fd, rest, length - done, (off_t)(offset + done)), &done);
    }
    return result;
}

int io_wait(int fd, short events, int64_t deadline)
{
    for (;;) {
        int64_t left = deadline - clock_steady_ms();
        struct pollfd watched = {.fd = fd, .events = events};
        int ready = poll(&watched, 1, left < 0 ? 0 : left > INT_MAX ? INT_MAX : (int)left);
        if (ready > 0)
            return 0;
        if (ready < 0 && errno != EINTR)
            return -errno;
        if (ready == 0 && left <= INT_MAX)
            return fail_with(ETIMEDOUT);
    }
}
