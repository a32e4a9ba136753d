/*
 * cgroup.h: the cgroups of machines and of their disk servers, beneath the daemon's own, under v1,
 * v2 or both.
 *
 * Under v1 "one cgroup" is a directory of the same name in every hierarchy.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/err.h"

#define CGROUP_MAX_HIERARCHIES 20
#define CGROUP_PATH_SIZE 512
#define CGROUP_NAME_SIZE 64
#define CGROUP_NO_LIMIT UINT64_MAX

enum controller { CONTROL_MEMORY, CONTROL_CPU, CONTROL_CPU_TIME, CONTROL_PIDS, CONTROL_COUNT };

/* The directories in which machines' cgroups are made. */
struct cgroup_homes {
    bool unified; /* v2 alone */
    uint32_t count;
    uint32_t of[CONTROL_COUNT]; /* indexes into `paths` */
    char paths[CGROUP_MAX_HIERARCHIES][CGROUP_PATH_SIZE];
};

struct cgroup {
    const struct cgroup_homes *homes; /* NULL without root, when these functions do nothing */
    char name[CGROUP_NAME_SIZE];
};

struct cgroup_limits {
    uint64_t memory_bytes;
    uint32_t cpus, processes;
};

/*
 * Under v2 this moves us and `others` into a leaf, so that controllers can be delegated. That list
 * ends with 0.
 */
int cgroup_find_homes(const pid_t *others, struct cgroup_homes *out, struct err *e);

int cgroup_make(const struct cgroup *cgroup, struct err *e);
int cgroup_limit(const struct cgroup *cgroup, const struct cgroup_limits *limits, struct err *e);
int cgroup_limit_cpus(const struct cgroup *cgroup, uint64_t cpus, struct err *e);
/* At this size the kernel reclaims the cgroup's page cache, but never kills its processes. */
int cgroup_limit_cache(const struct cgroup *cgroup, uint64_t bytes, struct err *e);
int cgroup_add_process(const struct cgroup *cgroup, pid_t pid, struct err *e);
/* Moves the calling process, which has one thread. */
int cgroup_enter(const struct cgroup *cgroup, struct err *e);
/* Opens the file to which a process is written to move it. Returns it, or a negative errno. */
int cgroup_open_members(const struct cgroup *cgroup, enum controller controller, struct err *e);
/* Writes the cgroup's path for an OCI runtime's configuration. Returns `out`. */
const char *cgroup_oci_path(const struct cgroup *cgroup, char out[static CGROUP_PATH_SIZE]);
int64_t cgroup_cpu_ms(const struct cgroup *cgroup);
void cgroup_measure_memory(const struct cgroup *cgroup, int64_t *in_all, int64_t *cache);
/* Returns a descriptor for runtime/oom_counter.h, or -1. */
int cgroup_open_oom_counter(const struct cgroup *cgroup);
uint32_t cgroup_oom_kills(const struct cgroup *cgroup);
/* Waits up to the timeout for processes to leave it. A missing one is no failure. */
int cgroup_remove(const struct cgroup *cgroup, int64_t timeout_ms, struct err *e);
