/*
 * lookup.h: the messages between firsthand-resolver and the supervisor that started it.
 *
 * The resolver parses what guests and DNS servers send, and knows no policy. The supervisor
 * decides. It sends a lookup_setup first. After that it replies to each lookup.
 */
#pragma once

#include <netinet/in.h>
#include <sys/types.h>

#include "net/domain.h"

enum { LOOKUP_SUPERVISOR_FD = 3, LOOKUP_UDP_FD, LOOKUP_TCP_FD, LOOKUP_LOG_FD };

#define LOOKUP_MAX_ADDRESSES 32

struct lookup_setup {
    uid_t uid;
    gid_t gid;
    struct sockaddr_in upstream; /* all zero: those in resolv.conf */
};

/* A lookup is sent without addresses before the name goes upstream, and again with those found. */
struct lookup {
    char name[DOMAIN_SIZE];
    uint8_t for_proxy;
    uint16_t count;
    uint32_t addresses[LOOKUP_MAX_ADDRESSES];
};

struct lookup_reply {
    uint16_t allowed;
    uint16_t count;
    uint32_t addresses[LOOKUP_MAX_ADDRESSES]; /* those that the guest can now reach */
};
