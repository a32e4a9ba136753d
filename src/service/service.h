/*
 * service.h: one host's Firsthand: the parts that every operation draws on.
 *
 * Locks, outermost first: a sandbox's gate (gate.h), a database transaction, `lock`.
 */
#pragma once

#include <stdatomic.h>

#include "records/rows.h"
#include "runtime/runtime.h"
#include "service/meters.h"
#include "snapshot/keyring.h"
#include "store/store.h"

#define DEFAULT_PROJECT "default"
#define DEFAULT_IMAGE "default"

struct service_config {
    const char *database;
    const char *address; /* where other hosts reach this one */
    /* An exposed port is at <preview_scheme>://<subdomain>.<preview_host>. */
    const char *preview_scheme, *preview_host;
    int64_t max_sandboxes, max_memory_mb;
    int64_t checkpoint_every; /* 0: never */
    int64_t collect_every;    /* 0: only when asked */
    int64_t lease;
};

/* Of the last collection that ran by itself. */
struct collection_times {
    int64_t began_at; /* on the wall clock */
    int64_t ended, took;
};

struct service {
    /* Given by whoever opens the service, and still theirs. */
    struct service_config config;
    int data_dir_fd, disk_program_fd;
    struct store *store;
    struct runtime *runtime;

    struct db *db;
    struct keyring *keyring;
    struct activity_queue *activity;
    int disks_fd, logs_fd, unfinished_fd;
    char node[ID_SIZE];
    _Atomic int64_t lease_until; /* on the steady clock */
    atomic_bool draining;
    struct meters meters;
    json_t *heartbeats; /* the other hosts, as last seen */
    struct collection_times collection;
    int64_t next_log_sweep;
    int64_t next_trim, next_purge; /* of old rows, on the steady clock */

    pthread_mutex_t upkeep; /* collection and fsck take turns */

    pthread_mutex_t lock; /* guards all that follows */
    pthread_cond_t changed, closed_signal;
    struct gate *gates;
    struct live_session *sessions;
    struct snapshot_reader *readers;
    struct disk_account *disk_accounts;
    void *tenants;
    struct job *jobs, *last_ended;
    bool closing; /* no session may start */
    bool closed;  /* background chores end */
};

/* Opens the keys and the records, recovers from a crash, and starts the background chores. */
int service_open(struct service *service, struct err *e);
/* Stops every session in good order, with a snapshot for each persistent sandbox. */
void service_wind_down(struct service *service);
/* Also after a failed open. No request may still be running. */
void service_close(struct service *service);

bool service_is_closing(struct service *service);
/* Fails, saying why, unless this host can start sandboxes now. */
int service_check_ready(struct service *service, struct err *e);
