/*
 * quota.h: what one project may use, and what it does use.
 *
 * Trust: every figure is the host's own measurement, or a limit that the host itself imposed.
 */
#pragma once

#include "base/units.h"
#include "service/service.h"

/* Each quota, with the members of its quota_kind. */
#define QUOTAS(X)                                                                                  \
    X(SANDBOXES, "sandboxes", "sandboxes", "running sandboxes", false, 1000)                       \
    X(VCPUS, "vcpus", "vcpus", "vCPUs", false, 4096)                                               \
    X(MEMORY, "memoryBytes", "memory", "memory", true, 4 * TIB)                                    \
    X(NAMES, "names", "names", "sandboxes, running or stopped", false, 100000)                     \
    X(IMAGES, "images", "images", "the project's own images", false, 10000)                        \
    X(DRIVES, "drives", "drives", "drives", false, 10000)                                          \
    X(SECRETS, "secrets", "secrets", "secrets", false, 1000)                                       \
    X(BUILDS, "builds", "builds", "running builds", false, 16)                                     \
    X(BUILD_BYTES, "buildBytes", "build-size", "running builds' files", true, 64 * GIB)            \
    X(STORED, "storedBytes", "stored", "stored snapshots", true, TIB)                              \
    X(OVERLAY, "overlayBytes", "overlay", "writes that are in no snapshot yet", true, 256 * GIB)   \
    X(LOGS, "logBytes", "logs", "command logs", true, 8 * GIB)                                     \
    X(DISK_SIZE, "diskBytes", "disk-size", "one disk's size", true, TIB)                           \
    X(REQUEST_RATE, "requestsPerSecond", "request-rate", "requests a second", false, 2000)

#define QUOTA_ID(id, ...) QUOTA_##id,
enum quota { QUOTAS(QUOTA_ID) QUOTA_COUNT };

struct quota_kind {
    const char *key;  /* in JSON */
    const char *flag; /* on the command line */
    const char *what;
    bool in_bytes;
    int64_t by_default;
};

extern const struct quota_kind quota_kinds[QUOTA_COUNT];

/* An amount for people to read. Returns `out`. */
const char *quota_format(char out[static UNITS_TEXT_SIZE], enum quota quota, int64_t amount);

int64_t quota_limit(const struct project_row *project, enum quota quota);
/* Refuses with -EDQUOT, naming the quota, if `wanted` in all is past the limit. */
int quota_check(const struct project_row *project, enum quota quota, int64_t wanted, struct err *e);

/* The same refusal, where it is not known how much was wanted. */
int quota_refuse(const struct project_row *project, enum quota quota, struct err *e);

/* Applies {key: number, or null for the default} to the row. */
int quota_set_limits(struct project_row *project, const json_t *changes, struct err *e);

/* Fills in what running sandboxes hold, and what the row counts. */
int quota_measure_running(struct service *service, const struct project_row *project,
                          int64_t used[static QUOTA_COUNT], struct err *e);
