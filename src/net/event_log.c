#include "net/event_log.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/scope.h"

int event_log_create(struct err *e)
{
    AUTO_FD int fd = memfd_create("network-log", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0 || ftruncate(fd, sizeof(struct event_log)) < 0 ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0)
        return err_sys(e, "making the network's log");
    return fd_take(&fd);
}

int event_log_map(int fd, struct event_log **out, struct err *e)
{
    void *memory = mmap(NULL, sizeof **out, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED)
        return err_sys(e, "mapping the network's log");
    *out = memory;
    return 0;
}

void event_log_unmap(struct event_log *log)
{
    munmap(log, sizeof *log);
}

void event_ring_add(struct event_ring *ring, const struct network_event *event)
{
    uint64_t number = ++ring->added;
    struct event_slot *slot = &ring->slots[number % EVENT_RING_SIZE];
    slot->number = 0;
    atomic_thread_fence(memory_order_release);
    slot->event = *event;
    slot->event.at = clock_wall_ms();
    slot->number = number;
}

bool event_ring_get(const struct event_ring *ring, uint64_t number, struct network_event *out)
{
    const struct event_slot *slot = &ring->slots[number % EVENT_RING_SIZE];
    if (slot->number != number)
        return false;
    *out = slot->event;
    atomic_thread_fence(memory_order_acquire);
    return slot->number == number;
}
