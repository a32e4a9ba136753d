/*
 * shared_caches.h: the decoded blocks that disk servers share. The host has one cache for base
 * images, and each project has one for what it has stored.
 *
 * A server only reads them, and lists what it has missed. The daemon then fetches, unseals and
 * checks those blocks itself, at the lowest priority.
 *
 * Trust:   a block that opens under a base image's key goes to the host's cache, and one that opens
 *          under the server's project's key to that project's. A list chooses nothing else.
 * Threads: safe to share.
 */
#pragma once

#include "disk/disk.h"
#include "service/service.h"

int shared_caches_open(struct service *service, struct err *e);
int shared_caches_start(struct service *service, struct err *e);
void shared_caches_close(struct service *service);

/* One disk server's use of the caches. */
struct cache_user;

/*
 * Gives the descriptors for a server's start, of which `missed_fd` becomes the caller's. With the
 * caches turned off, it changes nothing.
 */
int cache_user_add(struct service *service, const struct content_source *source,
                   struct cache_user **out, struct disk_caches *fds, struct err *e);
/* What it has listed is still fetched, for a short while. */
void cache_user_end(struct cache_user *user);

/*
 * A server that outlives the daemon would keep its caches' memory, which no new server shares. So
 * these descriptors are left for the next daemon, which empties the caches. `user` may be NULL.
 */
struct message_fds cache_user_lend(const struct cache_user *user);
void shared_caches_empty_lent(const struct message_fds *fds);

/* Its cache is emptied within a second. */
void shared_caches_forget_project(struct service *service, const char *project);

struct cache_sizes {
    uint64_t images, projects;
};

struct cache_sizes shared_caches_measure(struct service *service);
