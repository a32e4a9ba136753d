/*
 * live.h: the sessions that have a machine on this host.
 *
 * Threads: the members from `status` to `deadline` are under the session's own mutex. Any holder
 *          may use what is atomic. The rest belongs to whoever holds the sandbox's lock.
 */
#pragma once

#include "catalog/disks.h"
#include "catalog/memory_capture.h"
#include "catalog/working_disk.h"
#include "sandbox/access.h"
#include "sandbox/usage_history.h"

/* See session_network.h. The atomic members may be read without the lock. */
struct live_network {
    pthread_mutex_t lock;
    struct network_policy policy; /* the latest that was applied there */
    atomic_bool may_use_secrets, has_task;
    _Atomic int64_t secret_changes, renew_at; /* the latter on the wall clock, or 0 */
};

struct live_session {
    struct service *service;
    struct live_session *next;
    atomic_uint holders;
    bool exclusive; /* see exclusive.h */
    bool is_build_step;
    bool no_sudo;
    char id[ID_SIZE], project[ID_SIZE], sandbox_id[ID_SIZE], sandbox_name[NAME_SIZE];

    struct machine *machine;
    struct working_disk disks[SESSION_MAX_DISKS]; /* by role */
    size_t disk_count;
    _Atomic disk_set written_drives; /* the disks of its read-write mounts */
    struct working_memory memory;
    struct guest *_Atomic guest;
    struct live_network network;

    pthread_mutex_t mutex;
    pthread_cond_t unpinned;
    enum status status;
    bool has_parts;
    unsigned pins;
    int64_t deadline;

    /* Times are on the steady clock, which `wall_offset` turns into the times of its row. */
    int64_t wall_offset;
    _Atomic int64_t next_checkpoint;
    atomic_bool persistent, pauses_on_timeout;
    atomic_bool getting_ready; /* it runs, but its start command or readiness check is awaited */
    _Atomic int64_t stop_grace;
    atomic_bool disowned; /* its row has been ended or deleted by someone else */

    const char *_Atomic halt_reason; /* only halt.c writes these three */
    _Atomic int64_t kill_at, halted_at;
    atomic_bool has_halt_task, has_locking_task; /* the watch has started one */
    struct usage_sample usage_noted;             /* only usage.c uses these two */
    int64_t metered_at;
    struct usage_history history;

    /* Live forks that were asked for before this cut can all start from its snapshot. */
    char fork_snapshot[ID_SIZE];
    uint64_t fork_cut;
    bool fork_has_processes;
    /* Until this time, later forks may reuse the snapshot if the disk has not been written to. */
    int64_t fork_reusable_until;
};

int live_open(struct service *service, struct err *e);

/* Lists a pending session, and holds it. Refused while the daemon shuts down. */
int live_add(struct service *service, const struct session_row *session, struct live_session **out,
             struct err *e);
/* Ends its guest, machine and disk server, and takes it off the list. Holds stay valid. */
void live_remove(struct live_session *live);
void live_set_status(struct live_session *live, enum status status);
/* Marks the session as running. Its timeout counts from `started_at`. */
void live_set_running(struct live_session *live, int64_t started_at, int64_t timeout);

/* Tells the supervisor of the deadline, which it keeps if the daemon goes. Hold the mutex. */
void live_publish_deadline(struct live_session *live);

/* Holds the session, whatever its status. Returns NULL if it is not on this host. */
struct live_session *live_hold(struct service *service, const char *session_id);
/* As session_hold, but a session that has been told to halt counts too: it still has a disk. */
int live_hold_running(struct service *service, const char *project, const char *session_id,
                      struct live_session **out, struct err *e);

/* Returns whether it is still running. Ask with the sandbox's lock, before using its parts. */
bool live_is_running(struct live_session *live);

/* Says that `machine` and `disks` are there. `guest` follows later. */
void live_publish_parts(struct live_session *live);
/*
 * Keeps `machine` and `disks` from being taken apart, so that a thread without the sandbox's lock
 * can make calls on them that do not wait for the guest. Returns false if they are not there, yet
 * or any more.
 */
bool live_pin_parts(struct live_session *live);
void live_unpin_parts(struct live_session *live);

/*
 * Starts a task that is given a hold on the session, unless `sent` says that it runs. `share` is as
 * for task_start. If there is no room, a later call tries again.
 */
void live_send_task(struct live_session *live, atomic_bool *sent, const char *share,
                    void (*run)(void *argument));

struct live_list {
    struct live_session **sessions;
    size_t count;
};

int live_hold_all(struct service *service, struct live_list *out, struct err *e);
void live_list_release(struct live_list *list);

/* Returns once every session has ended. */
void live_await_none(struct service *service);
/* Has the watch end the project's sessions, and returns once they have ended. */
void live_drop_project(struct service *service, const char *project);

/* Makes the session's log directory if asked to. Returns the descriptor. */
int session_log_dir_open(struct service *service, const char *project, const char *session_id,
                         bool make, struct err *e);
