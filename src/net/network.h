/*
 * network.h: one sandbox's network, held by its machine's supervisor, which is root.
 *
 *   guest --veth or tap-- gateway namespace (nftables) --tap-- slirp4netns --sockets-- the host
 *                          |             |
 *              firsthand-resolver     firsthand-proxy
 *
 * A new network lets nothing through. The helpers are unprivileged, and start only when the first
 * packet needs them. Everything is held by the supervisor's descriptors and goes when the
 * supervisor does.
 *
 * Trust:   a packed policy is checked again here, and reaches the kernel only as binary addresses.
 * Threads: for a process with one thread. It reaps its own children, by pid.
 */
#pragma once

#include <sys/types.h>

#include "base/buf.h"
#include "net/config.h"
#include "net/proxy_protocol.h"

#define NETWORK_RESOLVER_PROGRAM "firsthand-resolver"
#define NETWORK_MAX_CGROUPS 4

struct network_options {
    const struct network_config *config;
    uid_t helper_uid; /* for the helpers: not root, not the daemon and not one of a guest's */
    gid_t helper_gid;
};

/* Whether this process could give sandboxes a network. If not, the error says what is lacking. */
int network_probe(struct err *e);

struct network;

/* Opening a network is slow, so do it ahead of need. */
int network_open(const struct network_options *options, struct network **out, struct err *e);
void network_close(struct network *network);
DEFINE_DROP(struct network *, network_close)

/* Call one of these three, once. The guest sets its own end up, as address_plan.h says. */
int network_attach_namespace(struct network *network, int namespace_fd, struct err *e);
/* Makes a tap with virtio headers, for a VMM. The descriptor becomes the caller's. */
int network_attach_tap(struct network *network, int *tap_fd, struct err *e);
/*
 * Makes such a tap for a VMM that opens it by name, as the user `owner`, in network_namespace.
 * That VMM must be kept from making sockets there, since the firewall takes those for our own.
 */
int network_offer_tap(struct network *network, uid_t owner, struct err *e);
/* The descriptor stays the network's. */
int network_namespace(const struct network *network);

/*
 * Has the helpers join a cgroup, so that their work is charged to the sandbox. `procs_fd` is its
 * cgroup.procs, open for writing, and stays the caller's. Call it once for each hierarchy.
 */
int network_charge_to(struct network *network, int procs_fd, struct err *e);

/*
 * Takes the output of network_policy_pack. It applies in one step, to open connections too. After
 * a failure the earlier policy holds, or else nothing gets through. `files` stay the caller's, and
 * are NULL unless the policy needs a proxy.
 */
int network_set_policy(struct network *network, const void *packed, size_t length,
                       const struct proxy_files *files, struct err *e);

/* Poll this descriptor, and call network_serve whenever it is readable. That never waits. */
int network_fd(const struct network *network);
void network_serve(struct network *network);

/* Counts the bytes of the frames that have passed between the gateway and the outside. */
int network_measure(struct network *network, uint64_t *ingress_bytes, uint64_t *egress_bytes,
                    struct err *e);

/* Brings the log's refusals up to date, and returns a new descriptor for it (event_log.h). */
int network_open_log(struct network *network, struct err *e);
