/* helper.h: starts the unprivileged programs that handle a guest's packets, ignoring PATH. */
#pragma once

#include "base/process.h"
#include "net/gateway.h"
#include "net/network.h"

struct helper_setting {
    uid_t uid;
    gid_t gid;
    int cgroups[NETWORK_MAX_CGROUPS];
    size_t cgroup_count;
};

/* Starts slirp4netns, which writes a byte to `ready_fd` (or -1) once it carries packets. */
int helper_start_uplink(const struct helper_setting *setting, const struct gateway *gateway,
                        int ready_fd, struct process *out, struct err *e);
/* Starts firsthand-resolver, with the descriptors that lookup.h lists. */
int helper_start_resolver(const struct helper_setting *setting, const struct gateway *gateway,
                          int supervisor_fd, struct process *out, struct err *e);
/* Starts firsthand-proxy inside the gateway, with the descriptors that proxy_protocol.h lists. */
int helper_start_proxy(const struct helper_setting *setting, const struct gateway *gateway,
                       int supervisor_fd, struct process *out, struct err *e);

/* Becomes that user for good, and arranges to die with the parent. Sets errno if it fails. */
bool helper_become(uid_t uid, gid_t gid);
