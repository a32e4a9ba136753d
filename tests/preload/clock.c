/*
 * Shifts the clocks that the daemon reads, and no other program's, on a test's orders.
 *
 * The file $FIRSTHAND_TEST_CLOCK holds two 32-bit counts of seconds: one is added to the wall
 * clock, and the other to the time since boot.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

struct shifts {
    int32_t wall, boot;
};

static _Atomic struct shifts *orders = MAP_FAILED;

__attribute__((constructor)) static void map_orders(void)
{
    const char *path = getenv("FIRSTHAND_TEST_CLOCK");
    if (!path || strcmp(program_invocation_short_name, "firsthand-hooked") != 0)
        return;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        abort();
    orders = mmap(NULL, sizeof *orders, PROT_READ, MAP_SHARED, fd, 0);
    close(fd);
}

int clock_gettime(clockid_t clock, struct timespec *now)
{
    int result = (int)syscall(SYS_clock_gettime, clock, now);
    if (result < 0 || orders == MAP_FAILED)
        return result;
    struct shifts shifts = *orders;
    now->tv_sec += clock == CLOCK_REALTIME   ? shifts.wall
                   : clock == CLOCK_BOOTTIME ? shifts.boot
                                             : 0;
    return 0;
}
