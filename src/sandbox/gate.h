/*
 * gate.h: one lifecycle operation at a time for each sandbox on this host.
 *
 * Starting, stopping, snapshotting, updating and deleting all pass the sandbox's gate. Commands
 * and file transfers do not. Between hosts, transactions on the session's row do the same job.
 */
#pragma once

#include "sandbox/service.h"

struct gate {
    struct service *service; /* NULL unless it is held */
    char sandbox_id[ID_SIZE];
    struct gate *next;
};

void gate_enter(struct gate *gate, struct service *service, const char *sandbox_id);
bool gate_try_enter(struct gate *gate, struct service *service, const char *sandbox_id);
void gate_leave(struct gate *gate);
#define AUTO_GATE AUTO(gate_leave)
