/*
 * lock.h: one lifecycle operation at a time for each sandbox on this host.
 *
 * Starting, stopping, snapshotting, updating and deleting all pass the sandbox's gate. Commands
 * and file transfers do not. Between hosts, transactions on the session's row do the same job.
 * Operations pass in the order of their arrival, so one that is repeated cannot starve another.
 */
#pragma once

#include "service/service.h"

struct gate {
    struct service *service; /* NULL unless it is held */
    char sandbox_id[ID_SIZE];
    struct gate *next;
    pthread_cond_t turn;
};

/* Refuses with -EDQUOT if the operations ahead of it take longer than a client would wait. */
int gate_enter(struct gate *gate, struct service *service, const char *sandbox_id, struct err *e);
bool gate_try_enter(struct gate *gate, struct service *service, const char *sandbox_id);
void gate_leave(struct gate *gate);
#define AUTO_GATE AUTO(gate_leave)
