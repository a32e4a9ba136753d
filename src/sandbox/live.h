/*
 * live.h: the sessions that have a machine on this host.
 *
 * Threads: the list, `holders` and `status` are under the service's lock. The rest belongs to
 *          whoever holds the sandbox's gate, except that any holder may use `guest`.
 */
#pragma once

#include "sandbox/access.h"
#include "sandbox/working_disk.h"

struct live_session {
    struct service *service;
    struct live_session *next;
    unsigned holders;
    enum status status;
    bool sealed; /* see sealed.h */
    char id[ID_SIZE], project[ID_SIZE], sandbox_id[ID_SIZE];

    struct machine *machine;
    struct working_disk disk;
    struct guest *guest;
    bool has_parts;
    unsigned pins;

    int64_t deadline, next_checkpoint; /* on the steady clock */
    _Atomic int64_t overlay_bytes;
    atomic_bool has_task; /* the watch has sent one, so it need not send another */
    atomic_bool disowned; /* its row has been ended or deleted by someone else */

    /* Live forks that were asked for before this cut can all start from its snapshot. */
    char fork_snapshot[ID_SIZE];
    uint64_t fork_cut;
    int64_t
        fork_reusable_until; /* so can later ones, if nothing is written; the next cut ends it */
};

/* Lists a pending session, and holds it. Refused while the daemon shuts down. */
int live_add(struct service *service, const struct session_row *session, struct live_session **out,
             struct err *e);
/* Ends its guest, machine and disk server, and takes it off the list. Holds stay valid. */
void live_remove(struct live_session *live);
void live_set_status(struct live_session *live, enum status status);

/* Holds it, whatever its status; NULL if it is not on this host. */
struct live_session *live_hold(struct service *service, const char *session_id);
void live_hold_again(struct live_session *live);
/* Whether it is still listed and running. Ask at the gate, before using its parts. */
bool live_is_running(struct live_session *live);

/* Says that `machine` and `disk` are there. `guest` follows later. */
void live_publish_parts(struct live_session *live);
/*
 * Keeps `machine` and `disk` from being taken apart, so that a thread without the gate can make
 * calls on them that do not block. False if they are not there, yet or any more.
 */
bool live_pin_parts(struct live_session *live);
void live_unpin_parts(struct live_session *live);

struct live_list {
    struct live_session **sessions;
    size_t count;
};

int live_hold_all(struct service *service, struct live_list *out, struct err *e);
void live_list_release(struct live_list *list);

int64_t live_overlay_bytes(struct service *service, const char *project);

/* Makes the session's claims directory if asked to. Returns the descriptor. */
int claims_dir_open(struct service *service, const char *project, const char *session_id, bool make,
                    struct err *e);
