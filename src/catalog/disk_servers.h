/*
 * disk_servers.h: the disk servers that run on this host, by project, and their supervision.
 *
 * A server is listed from before it starts until it has ended, whatever its session's status and
 * whoever holds its sandbox's lock. A project's servers share one budget, which disk_quota.h fills.
 *
 * Threads: the lists, and the members that are marked so, are under disk_servers_lock. No call
 *          that waits for a server is made under it.
 */
#pragma once

#include "disk/disk.h"
#include "service/service.h"

struct disk_account {
    struct disk_account *next;
    struct disk_server *servers;
    unsigned holders; /* each of its servers is one */
    char project[ID_SIZE];
    struct shared_budget budget;
    /* These are for disk_quota.c's periodic job alone. */
    uint64_t spent_at_review;
    int64_t next_review;
};

struct disk_server {
    struct service *service;
    struct disk_account *account;
    char folder[2 * ID_SIZE]; /* of its overlays, under disks/ */
    uint64_t disk_size;
    struct cache_user *cache_user; /* or NULL */

    /* These are under disk_servers_lock. */
    struct disk_server *next;
    unsigned holders;
    struct disk *disk; /* NULL before it has started, and once it is no longer listed */
    struct pack_tag tag;
    char old_parent[ID_SIZE]; /* see disk_server_keep_parent */
    uint64_t listed_stamp;    /* the server's stamp when `listed_bytes` was measured */
    int64_t listed_bytes;     /* the packs that carry `tag` */

    _Atomic int64_t overlay_bytes;   /* as last measured */
    _Atomic int64_t transient_bytes; /* packs that the daemon itself is copying or removing */
    int64_t overlay_ceiling;         /* for disk_quota.c's periodic job alone */
};

int disk_servers_open(struct service *service, struct err *e);
pthread_mutex_t *disk_servers_lock(struct service *service);

/* Lists a server that has not started yet. `spec->overlay_dir_fd` is disks/<folder>. */
int disk_server_register(struct service *service, const char *folder, const struct disk_spec *spec,
                         struct disk_server **out, struct err *e);
/* Fills in the spec's program, store, budget and caches, and starts the process. */
int disk_server_start(struct disk_server *server, struct disk_spec *spec, struct err *e);
/*
 * Lists a server that an earlier daemon started. It takes the descriptors. Its project's budget is
 * the one that it shares, so take all over before any other starts. `out` is set on failure too.
 */
int disk_server_take_over(struct service *service, const char *folder, struct pack_tag tag,
                          const struct disk_loan *loan, struct message_fds *fds,
                          struct disk_server **out, struct err *e);
/* Ends the process, if there is one, and takes the server off the list. */
void disk_server_stop(struct disk_server *server);
DEFINE_DROP(struct disk_server *, disk_server_stop)

/*
 * Call it before a snapshot commits. The records then no longer name the disk's old parent, but the
 * server reads it until it has settled, so collection must keep it until disk_server_settled.
 */
void disk_server_keep_parent(struct disk_server *server, const char *snapshot);
void disk_server_settled(struct disk_server *server, struct pack_tag next_tag);
/* Adds those snapshots' ids to `ids`, as keys. */
int disk_servers_old_parents(struct service *service, const char *project, json_t *ids,
                             struct err *e);

/* A list holds its servers' structures. Their `disk` may be freed, so read it under the lock. */
struct disk_server_list {
    struct disk_server **servers; /* those of one account follow one another */
    size_t count;
};

/* `account` is NULL for all of them. */
int disk_servers_hold(struct service *service, struct disk_account *account,
                      struct disk_server_list *out, struct err *e);
void disk_server_list_release(struct disk_server_list *list);

bool disk_servers_use_folder(struct service *service, const char *folder);

/* What the daemon last measured for a project's servers, or with NULL for all. */
struct disk_totals {
    int64_t overlay_bytes, open_pack_bytes;
};

struct disk_totals disk_servers_total(struct service *service, const char *project);

/* A periodic job that calls disk_supervise. It needs no database, so no outage holds it up. */
int disk_servers_supervise(struct service *service, struct err *e);
