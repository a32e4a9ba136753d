/*
 * tickets.h: secrets that each open one interactive shell in one session.
 *
 * They live only in the daemon's memory. The guest never sees one, and never checks one.
 */
#pragma once

#include <stdint.h>

#include "base/id.h"
#include "base/scope.h"

enum { TICKETS_PER_SESSION = 64 };

/* Zero-initialise it. A new ticket pushes out the oldest. */
struct tickets {
    pthread_mutex_t lock;
    size_t issued;
    struct {
        char text[ID_SIZE];
        char holder[ID_SIZE];
        int64_t expires_at;
    } slots[TICKETS_PER_SESSION];
};

/* `holder` is the caller's own note, which redeeming gives back. */
void ticket_issue(struct tickets *tickets, const char *holder, char out[static ID_SIZE]);
/* Returns true for a ticket's first use, if that is within five minutes of its issue. */
bool ticket_redeem(struct tickets *tickets, const char *text, char holder[static ID_SIZE]);
