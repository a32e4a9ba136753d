/*
 * service.h: one host's Firsthand: the handles that every operation draws on.
 *
 * daemon/startup.c fills it in. Each module keeps its own state, under its own lock, behind a
 * pointer whose type only that module knows. ARCHITECTURE.md has the order of the locks.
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
#define ISSUERS_PATH "/v1/issuers"

struct service_config {
    const char *database;
    const char *address; /* where other hosts reach this one */
    const char *issuer;  /* a project's tokens come from <issuer>ISSUERS_PATH/<its id> */
    /* An exposed port is at <preview_scheme>://<subdomain>.<preview_host>. */
    const char *preview_scheme, *preview_host;
    const char *e2b_domain; /* NULL to work it out from each request */
    int64_t max_sandboxes, max_memory_mb;
    uint64_t block_cache_bytes;
    int64_t checkpoint_every; /* 0: never */
    int64_t collect_every;    /* 0: only when asked */
    int64_t lease, database_connections;
};

struct service {
    /* These are given by whoever opens the service, and stay theirs. */
    struct service_config config;
    int data_dir_fd, disk_program_fd, fetch_program_fd;
    struct store *store;
    struct runtime *runtime;

    struct db *db;
    struct keyring *keyring;
    int disks_fd, logs_fd, intents_fd;
    char node[ID_SIZE];
    struct meters meters;
    atomic_bool closing; /* no session may start any more */

    struct job_list *jobs;
    struct activity_queue *activity;
    struct tenant_index *tenants;
    struct disk_server_index *disk_servers;
    struct shared_caches *shared_caches;
    struct recording_list *recordings;
    struct memory_file_index *memory_files;
    struct membership *membership;
    struct turn_queue *sandbox_locks;
    struct live_index *live;
    struct admission_list *admissions;
    struct reader_list *readers;
    struct step_locks *step_locks;
    struct gc_state *gc;
    struct expiry_times *expiry;
};

/*
 * Gives a module its state, as zeros, which is how mutexes and conditions start too. Evaluates to 0
 * or an error. Closing the service frees it.
 */
#define service_add_state(service, member, e)                                                      \
    (((service)->member = calloc(1, sizeof *(service)->member)) ? 0 : err_no_memory(e))

static inline bool service_is_closing(const struct service *service)
{
    return service->closing;
}
