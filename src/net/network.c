#include "net/network.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"
#include "base/message.h"
#include "net/allowed_set.h"
#include "net/firewall.h"
#include "net/host.h"
#include "net/netlink.h"
#include "net/proxy_process.h"

/* A guest that can crash a helper must not be able to keep root forking. */
#define HELPER_MAX_FAILURES 10
#define NOBODY 65534

enum event {
    HOST_CHANGED,
    UPLINK_WANTED,
    UPLINK_ENDED,
    RESOLVER_WANTED,
    RESOLVER_ASKS,
    RESOLVER_ENDED,
    PROXY_WANTED,
    PROXY_ENDED,
};

struct network {
    struct network_config config;
    struct helper_setting helpers;
    struct gateway gateway;
    struct allowed_set allowed;
    int events, host_watch, resolver_fd;
    struct process uplink, resolver;
    struct proxy_process proxy;
    unsigned uplink_failures, resolver_failures, proxy_failures;
    bool is_shut_off;
};

static int watch(struct network *network, int fd, enum event event, struct err *e)
{
    struct epoll_event wanted = {EPOLLIN, {.u32 = event}};
    if (epoll_ctl(network->events, EPOLL_CTL_ADD, fd, &wanted) < 0)
        return err_sys(e, "watching the network");
    return 0;
}

/* Closing a descriptor does not remove it from epoll while a child has a copy. */
static void unwatch(struct network *network, int fd)
{
    epoll_ctl(network->events, EPOLL_CTL_DEL, fd, NULL);
}

static int await_queries(struct network *network, struct err *e)
{
    if (watch(network, network->gateway.dns_udp, RESOLVER_WANTED, e) < 0)
        return err_code(e);
    return watch(network, network->gateway.dns_tcp, RESOLVER_WANTED, e);
}

static int start_watching(struct network *network, struct err *e)
{
    network->events = epoll_create1(EPOLL_CLOEXEC);
    if (network->events < 0)
        return err_sys(e, "watching the network");
    /* The watch starts before the addresses are listed, so that no change is missed. */
    network->host_watch = host_watch(e);
    if (network->host_watch < 0 || watch(network, network->host_watch, HOST_CHANGED, e) < 0 ||
        allowed_set_follow_host(&network->allowed, &network->config, e) < 0 ||
        watch(network, network->gateway.uplink_wanted, UPLINK_WANTED, e) < 0)
        return err_code(e);
    return await_queries(network, e);
}

int network_open(const struct network_options *options, struct network **out, struct err *e)
{
    if (!options->helper_uid || !options->helper_gid ||
        options->config->opened_count > NETWORK_MAX_RANGES ||
        options->config->closed_count > NETWORK_MAX_RANGES)
        return err_set(e, -EINVAL, "the network's options are malformed");
    AUTO(network_close_drop) struct network *network = malloc(sizeof(*network));
    if (!network)
        return err_no_memory(e);
    *network = (struct network){
        .config = *options->config,
        .helpers = {.uid = options->helper_uid, .gid = options->helper_gid},
        .events = -1,
        .host_watch = -1,
        .resolver_fd = -1,
        .proxy = NO_PROXY_PROCESS,
    };
    if (gateway_open(&network->gateway, options->helper_uid, options->helper_gid, e) < 0)
        return err_code(e);
    network->allowed.firewall = network->gateway.firewall;
    if (start_watching(network, e) < 0)
        return err_code(e);
    *out = TAKE(network);
    return 0;
}

void network_close(struct network *network)
{
    struct err never;
    process_end(&network->uplink);
    process_end(&network->resolver);
    proxy_process_end(&network->proxy);
    proxy_process_set_files(&network->proxy, NULL, &never);
    fd_drop(&network->resolver_fd);
    fd_drop(&network->host_watch);
    fd_drop(&network->events);
    for (size_t i = 0; i < network->helpers.cgroup_count; i++)
        fd_drop(&network->helpers.cgroups[i]);
    allowed_set_free(&network->allowed);
    gateway_close(&network->gateway);
    free(network);
}

int network_attach_namespace(struct network *network, int namespace_fd, struct err *e)
{
    return gateway_add_veth(&network->gateway, namespace_fd, e);
}

int network_attach_tap(struct network *network, int *tap_fd, struct err *e)
{
    *tap_fd = gateway_add_tap(&network->gateway, e);
    return *tap_fd < 0 ? err_code(e) : 0;
}

int network_offer_tap(struct network *network, uid_t owner, struct err *e)
{
    return gateway_offer_tap(&network->gateway, owner, e);
}

int network_namespace(const struct network *network)
{
    return network->gateway.namespace;
}

int network_charge_to(struct network *network, int procs_fd, struct err *e)
{
    if (network->helpers.cgroup_count == NETWORK_MAX_CGROUPS)
        return err_set(e, -E2BIG, "too many cgroups for the network's helpers");
    int copy = fcntl(procs_fd, F_DUPFD_CLOEXEC, 0);
    if (copy < 0)
        return err_sys(e, "keeping a cgroup for the network's helpers");
    network->helpers.cgroups[network->helpers.cgroup_count++] = copy;
    return 0;
}

int network_measure(struct network *network, uint64_t *ingress_bytes, uint64_t *egress_bytes,
                    struct err *e)
{
    return gateway_measure(&network->gateway, ingress_bytes, egress_bytes, e);
}

int network_open_log(struct network *network, struct err *e)
{
    static struct firewall_refusals refusals;
    if (firewall_list_refusals(network->gateway.firewall, &refusals, e) < 0)
        return err_code(e);
    size_t size = offsetof(struct firewall_refusals, all) + refusals.count * sizeof *refusals.all;
    if (io_write_at(network->gateway.log, &refusals, size, offsetof(struct event_log, refusals)) <
        0)
        return err_sys(e, "writing the network's log");
    int copy = fcntl(network->gateway.log, F_DUPFD_CLOEXEC, 0);
    return copy < 0 ? err_sys(e, "sharing the network's log") : copy;
}

int network_fd(const struct network *network)
{
    return network->events;
}

static int follow_host(struct network *network, struct err *e)
{
    netlink_drain(network->host_watch);
    return allowed_set_follow_host(&network->allowed, &network->config, e);
}

static int reap(struct network *network, struct process *helper, const char *name,
                unsigned *failures, struct err *e)
{
    unwatch(network, helper->pidfd);
    int status = process_wait(helper, PROCESS_NO_DEADLINE, e);
    if (status < 0 || (status == 0 && helper == &network->resolver))
        return status;
    log_warning("a sandbox's %s ended with status %d", name, status);
    return ++*failures < HELPER_MAX_FAILURES ? 0 : err_set(e, -EIO, "%s keeps failing", name);
}

static int start_uplink(struct network *network, struct err *e)
{
    netlink_drain(network->gateway.uplink_wanted);
    if (network->uplink.pid)
        return 0;
    if (helper_start_uplink(&network->helpers, &network->gateway, -1, &network->uplink, e) < 0)
        return err_code(e);
    return watch(network, network->uplink.pidfd, UPLINK_ENDED, e);
}

static int replace_uplink(struct network *network, struct err *e)
{
    if (reap(network, &network->uplink, "slirp4netns", &network->uplink_failures, e) < 0)
        return err_code(e);
    return start_uplink(network, e);
}

static int start_resolver(struct network *network, struct err *e)
{
    const struct lookup_setup setup = {network->helpers.uid, network->helpers.gid,
                                       network->config.resolver};
    int ends[2];
    unwatch(network, network->gateway.dns_udp);
    unwatch(network, network->gateway.dns_tcp);
    if (message_pair(ends, e) < 0)
        return err_code(e);
    AUTO_FD int theirs = ends[1];
    network->resolver_fd = ends[0];
    if (fcntl(ends[0], F_SETFL, O_NONBLOCK) < 0)
        return err_sys(e, "preparing the resolver's socket");
    if (message_send(ends[0], &setup, sizeof setup, NULL, e) < 0 ||
        helper_start_resolver(&network->helpers, &network->gateway, theirs, &network->resolver, e) <
            0 ||
        watch(network, ends[0], RESOLVER_ASKS, e) < 0)
        return err_code(e);
    return watch(network, network->resolver.pidfd, RESOLVER_ENDED, e);
}

static void hang_up_on_resolver(struct network *network)
{
    unwatch(network, network->resolver_fd);
    fd_drop(&network->resolver_fd);
}

static int handle_lookup(struct network *network, struct err *e)
{
    struct lookup lookup;
    struct lookup_reply reply;
    if (message_receive(network->resolver_fd, &lookup, sizeof lookup, NULL, e) == sizeof lookup) {
        if (allowed_set_handle_lookup(&network->allowed, &lookup, &reply, e) < 0)
            return err_code(e);
        if (message_send(network->resolver_fd, &reply, sizeof reply, NULL, e) == 0)
            return 0;
    }
    /* The resolver is either exiting, in which case it keeps its exit status, or broken. */
    kill(network->resolver.pid, SIGKILL);
    hang_up_on_resolver(network);
    return 0;
}

/* The resolver exits when it is idle. Queries wait in their sockets for the next one. */
static int reap_resolver(struct network *network, struct err *e)
{
    hang_up_on_resolver(network);
    if (reap(network, &network->resolver, "resolver", &network->resolver_failures, e) < 0)
        return err_code(e);
    return await_queries(network, e);
}

static int start_proxy(struct network *network, struct err *e)
{
    unwatch(network, network->gateway.diverted);
    if (proxy_process_start(&network->proxy, &network->helpers, &network->gateway, e) < 0)
        return err_code(e);
    return watch(network, network->proxy.process.pidfd, PROXY_ENDED, e);
}

static void end_proxy(struct network *network)
{
    unwatch(network, network->gateway.diverted);
    if (network->proxy.process.pid)
        unwatch(network, network->proxy.process.pidfd);
    proxy_process_end(&network->proxy);
}

/* Connections wait at the listener for the next proxy. */
static int await_connections(struct network *network, struct err *e)
{
    end_proxy(network);
    return network->allowed.rules.has_proxy
               ? watch(network, network->gateway.diverted, PROXY_WANTED, e)
               : 0;
}

static int reap_proxy(struct network *network, struct err *e)
{
    if (reap(network, &network->proxy.process, "proxy", &network->proxy_failures, e) < 0)
        return err_code(e);
    return await_connections(network, e);
}

/* Any failure shuts the network off, since a firewall that may be stale must carry nothing. */
static void shut_off(struct network *network, struct err *e)
{
    log_error("shutting off a sandbox's network: %s", e->text);
    const int watched[] = {network->host_watch,
                           network->gateway.uplink_wanted,
                           network->gateway.dns_udp,
                           network->gateway.dns_tcp,
                           network->resolver_fd,
                           network->uplink.pid ? network->uplink.pidfd : -1,
                           network->resolver.pid ? network->resolver.pidfd : -1};
    for (size_t i = 0; i < COUNT_OF(watched); i++)
        unwatch(network, watched[i]);
    process_end(&network->uplink);
    process_end(&network->resolver);
    end_proxy(network);
    network->is_shut_off = true;
}

/* A proxy that does not confirm the change is ended, so that none goes on with the old settings. */
static int update_proxy(struct network *network, const struct proxy_files *files, struct err *e)
{
    if (proxy_process_set_files(&network->proxy, files, e) < 0)
        return err_code(e);
    if (files && network->proxy.process.pid && proxy_process_update(&network->proxy, e) == 0)
        return 0;
    return await_connections(network, e);
}

int network_set_policy(struct network *network, const void *packed, size_t length,
                       const struct proxy_files *files, struct err *e)
{
    AUTO(rules_free) struct rules rules = {0};
    if (network->is_shut_off)
        return err_set(e, -ENETDOWN, "the sandbox's network has failed, and is shut off");
    if (rules_unpack(packed, length, &rules, e) < 0)
        return err_code(e);
    if (rules.has_proxy != (files != NULL))
        return err_set(e, -EBADMSG, "a policy comes with a proxy's settings only if it needs them");
    if (files && !network->allowed.can_divert && gateway_add_diversion(&network->gateway, e) < 0)
        return err_code(e);
    network->allowed.can_divert |= files != NULL;
    if (allowed_set_apply_rules(&network->allowed, &rules, e) < 0)
        return err_code(e);
    if (update_proxy(network, files, e) == 0)
        return 0;
    shut_off(network, e);
    return err_code(e);
}

void network_serve(struct network *network)
{
    static int (*const handlers[])(struct network *, struct err *) = {
        [HOST_CHANGED] = follow_host,    [UPLINK_WANTED] = start_uplink,
        [UPLINK_ENDED] = replace_uplink, [RESOLVER_WANTED] = start_resolver,
        [RESOLVER_ASKS] = handle_lookup, [RESOLVER_ENDED] = reap_resolver,
        [PROXY_WANTED] = start_proxy,    [PROXY_ENDED] = reap_proxy,
    };
    /* Events are taken singly, so none is stale and a guest cannot hold the supervisor here. */
    struct epoll_event event;
    struct err e;
    if (epoll_wait(network->events, &event, 1, 0) == 1 && handlers[event.data.u32](network, &e) < 0)
        shut_off(network, &e);
}

static int probe_uplink(struct network *network, struct err *e)
{
    int ends[2];
    char byte;
    if (message_pair(ends, e) < 0)
        return err_code(e);
    AUTO_FD int ready = ends[0], theirs = ends[1];
    if (helper_start_uplink(&network->helpers, &network->gateway, theirs, &network->uplink, e) < 0)
        return err_code(e);
    fd_drop(&theirs);
    if (io_wait(ready, POLLIN, clock_steady_ms() + MINUTE_MS) < 0 || io_read(ready, &byte, 1) < 0)
        return err_set(e, -ENOTSUP, "slirp4netns cannot start in its sandbox on this host");
    return 0;
}

/* Builds a network with no guest and no policy, so it sends nothing. */
int network_probe(struct err *e)
{
    const struct network_config config = {0};
    const struct network_options options = {&config, NOBODY, NOBODY};
    if (geteuid() != 0)
        return err_set(e, -EPERM, "enforcing network policies needs root");
    AUTO_FD int resolver = process_open_sibling(NETWORK_RESOLVER_PROGRAM, e);
    AUTO(network_close_drop) struct network *network = NULL;
    if (resolver < 0 || network_open(&options, &network, e) < 0)
        return err_code(e);
    return probe_uplink(network, e);
}
