/* helper.h: starts the two unprivileged programs that handle a guest's packets. */
#pragma once

#include "base/process.h"
#include "net/gateway.h"
#include "net/network.h"

#define HELPER_PATH_SIZE 64

struct helper_setting {
    uid_t uid;
    gid_t gid;
    int cgroups[NETWORK_MAX_CGROUPS];
    size_t cgroup_count;
};

/* Looks in the system's own directories: root takes no program from PATH. */
int helper_find(const char *name, const char *package, char path[static HELPER_PATH_SIZE],
                struct err *e);

/* slirp4netns. It writes one byte to `ready_fd`, which may be -1, once it carries packets. */
int helper_start_uplink(const struct helper_setting *setting, const struct gateway *gateway,
                        int ready_fd, struct process *out, struct err *e);
/* firsthand-resolver, with the descriptors that lookup.h lists. */
int helper_start_resolver(const struct helper_setting *setting, const struct gateway *gateway,
                          int supervisor_fd, struct process *out, struct err *e);

/* Becomes that user for good, and arranges to die with the parent. Sets errno if it fails. */
bool helper_become(uid_t uid, gid_t gid);
