/*
 * event_log.h: what a sandbox's network has done, in memory that its helpers share.
 *
 * The resolver and the proxy each write a ring. The supervisor makes the memory, and only ever
 * writes the firewall's refusals into it, so no text of a guest's passes through root.
 *
 * Trust:   a reader takes every byte as the guest's choice.
 * Threads: any number may add and read. A reader skips an event that is being written.
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "base/err.h"
#include "net/domain.h"

#define EVENT_RING_SIZE 1024
#define EVENT_MAX_REFUSALS 1024

enum network_event_kind {
    EVENT_LOOKUP,
    EVENT_LOOKUP_REFUSED,
    EVENT_CONNECTION_REFUSED,
    EVENT_REQUEST_TRANSFORMED,
    EVENT_REQUEST_FORWARDED,
    EVENT_REQUEST_ANSWERED,
    EVENT_REQUEST_REFUSED,
    EVENT_REQUEST_FAILED,
    EVENT_KINDS,
};

/* What does not apply is zero or empty. Texts are cut to fit. */
struct network_event {
    int64_t at;
    uint32_t address;
    uint16_t kind, port, status;
    char name[DOMAIN_SIZE], method[16], path[200], secrets[96], reason[128];
};

struct event_ring {
    _Atomic uint64_t added;
    struct event_slot {
        _Atomic uint64_t number; /* from 1, or 0 while it is being written */
        struct network_event event;
    } slots[EVENT_RING_SIZE];
};

/* The last time that the firewall refused a packet for one destination. */
struct firewall_refusals {
    uint32_t count;
    struct firewall_refusal {
        int64_t at;
        uint32_t address;
        uint16_t port, protocol;
    } all[EVENT_MAX_REFUSALS];
};

struct event_log {
    struct event_ring lookups, requests;
    struct firewall_refusals refusals;
};

/* Returns a descriptor for an empty log, whose size nobody can change. */
int event_log_create(struct err *e);
int event_log_map(int fd, struct event_log **out, struct err *e);
void event_log_unmap(struct event_log *log);

/* Adds the event, with the present time. */
void event_ring_add(struct event_ring *ring, const struct network_event *event);
/* Copies the event of that number, unless it is not, or no longer, in the ring. */
bool event_ring_get(const struct event_ring *ring, uint64_t number, struct network_event *out);
