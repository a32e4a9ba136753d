/*
 * nodes.h: this host among the others, and its lease.
 *
 * A host counts up a heartbeat in its row. Another that sees the count stand still for a whole
 * lease, by its own steady clock, declares it lost and ends its sessions' rows; no two clocks are
 * ever compared. The host's own launcher halts its guests somewhat earlier, even if the daemon is
 * paused, so a sandbox never runs twice. With SQLite there is one host, and no lease.
 */
#pragma once

#include "service/service.h"

/* The layer above uses these hooks to end sessions after a heartbeat or the loss of a host. */
struct node_hooks {
    int (*after_heartbeat)(struct service *service, struct err *e);
    int (*on_lost_host)(struct transaction *transaction, const char *node, struct err *e);
};

/* Registers this data directory's host, and starts renewing its lease. */
int node_join(struct service *service, const struct node_hooks *hooks, struct err *e);
void node_leave(struct service *service);

/* Refuses with -EAGAIN while this host drains, shuts down or has no lease. */
int node_check_open(struct service *service, struct err *e);

/* Takes an id or an address. A draining host starts nothing, and stops its persistent sandboxes. */
int node_set_draining(struct service *service, const char *name, bool draining,
                      struct node_row *out, struct err *e);

bool node_is_draining(const struct service *service);
int nodes_list(struct service *service, struct rows *out, struct err *e);

struct node_load {
    int64_t sandboxes, memory_mb;
};

int node_measure(struct service *service, const char *node, struct node_load *out, struct err *e);
