#include "net/gateway.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/fib_rules.h>
#include <linux/if_tun.h>
#include <linux/rtnetlink.h>
#include <linux/veth.h>
#include <net/if.h>
#include <netinet/ether.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/wait.h>

#include "base/io.h"
#include "base/message.h"
#include "base/text.h"
#include "net/address_plan.h"
#include "net/firewall.h"
#include "net/netlink.h"

#define CREATE (NLM_F_CREATE | NLM_F_EXCL | NLM_F_ACK)
#define QUEUED_FRAMES 256
#define DIVERTED_TABLE 100
#define DIVERTED_BACKLOG 1024

/* A new namespace inherits some of the host's settings, so all that matter are spelled out. */
static const char *const settings[][2] = {
    {"conf/all/rp_filter", "1"},
    {"conf/all/src_valid_mark", "0"},
    {"conf/default/src_valid_mark", "0"},
    {"conf/all/accept_source_route", "0"},
    {"conf/all/ignore_routes_with_linkdown", "0"},
    {"conf/" UPLINK "/ignore_routes_with_linkdown", "0"},
    /* slirp4netns sees the guest's own address, and asks for it by ARP. */
    {"conf/" UPLINK "/proxy_arp", "1"},
    {"neigh/" UPLINK "/proxy_delay", "0"},
    /*
     * This is what lets slirp4netns start late. The first packet waits in the kernel for an ARP
     * reply; the kernel tells us so, then asks again and again until slirp4netns is there.
     */
    {"neigh/" UPLINK "/app_solicit", "1"},
    {"neigh/" UPLINK "/retrans_time_ms", "10"},
    {"neigh/" UPLINK "/mcast_solicit", "1000"},
    {"conf/all/forwarding", "1"},
    {"conf/default/forwarding", "1"},
    {"conf/" UPLINK "/forwarding", "1"},
};

static int write_text(int dir_fd, const char *path, const char *text, struct err *e)
{
    AUTO_FD int fd = openat(dir_fd, path, O_WRONLY | O_CLOEXEC);
    return fd < 0 || io_write(fd, text, strlen(text)) < 0 ? err_sys(e, "setting %s", path) : 0;
}

/* Sets a sysctl that only some kernels have. */
static int write_if_present(const char *path, const char *text, struct err *e)
{
    return write_text(AT_FDCWD, path, text, e) < 0 && e->code != -ENOENT ? err_code(e) : 0;
}

static int take_namespaces(struct gateway *gateway, pid_t maker, uid_t uid, gid_t gid,
                           struct err *e)
{
    char path[32], uid_map[32], gid_map[32];
    TEXT_FORMAT(path, "/proc/%d", maker);
    TEXT_FORMAT(uid_map, "0 %u 1", uid);
    TEXT_FORMAT(gid_map, "0 %u 1", gid);
    AUTO_FD int process = open(path, O_PATH | O_CLOEXEC);
    gateway->user_namespace = openat(process, "ns/user", O_RDONLY | O_CLOEXEC);
    gateway->namespace = openat(process, "ns/net", O_RDONLY | O_CLOEXEC);
    if (gateway->user_namespace < 0 || gateway->namespace < 0)
        return err_sys(e, "opening the gateway's namespaces");
    if (write_text(process, "uid_map", uid_map, e) < 0)
        return err_code(e);
    return write_text(process, "gid_map", gid_map, e);
}

/* No process can leave a user namespace, so a child makes them and waits until we hold them. */
static int make_namespaces(struct gateway *gateway, uid_t uid, gid_t gid, struct err *e)
{
    int ends[2], failure = 0;
    if (message_pair(ends, e) < 0)
        return err_code(e);
    AUTO_FD int ours = ends[0], theirs = ends[1];
    pid_t maker = fork();
    if (maker < 0)
        return err_sys(e, "forking");
    if (maker == 0) {
        fd_drop(&ours);
        failure = unshare(CLONE_NEWUSER | CLONE_NEWNET) < 0 ? errno : 0;
        if (io_write(theirs, &failure, sizeof failure) == 0)
            (void)io_read(theirs, &failure, 1);
        _exit(0);
    }
    fd_drop(&theirs);
    if (io_read(ours, &failure, sizeof failure) < 0)
        failure = errno;
    errno = failure;
    int result = failure ? err_sys(e, "making a user and a network namespace")
                         : take_namespaces(gateway, maker, uid, gid, e);
    fd_drop(&ours);
    TEMP_FAILURE_RETRY(waitpid(maker, NULL, 0));
    return result;
}

/* Enters the gateway, and returns the former namespace. Keep that in an AUTO(leave) variable. */
static int enter(const struct gateway *gateway, struct err *e)
{
    AUTO_FD int home = open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);
    if (home < 0 || setns(gateway->namespace, CLONE_NEWNET) < 0)
        return err_sys(e, "entering the gateway's namespace");
    return fd_take(&home);
}

static void leave(int *home)
{
    /* A process that stayed in the gateway would take its addresses for the host's. */
    if (*home >= 0 && setns(*home, CLONE_NEWNET) < 0)
        abort();
    fd_drop(home);
}

static int make_tap(const char *name, short flags, struct err *e)
{
    struct ifreq request = {.ifr_flags = (short)(IFF_TAP | IFF_NO_PI | flags)};
    TEXT_COPY(request.ifr_name, name);
    AUTO_FD int fd = open("/dev/net/tun", O_RDWR | O_CLOEXEC);
    if (fd < 0 || ioctl(fd, TUNSETIFF, &request) < 0)
        return err_sys(e, "making a tap with /dev/net/tun");
    return fd_take(&fd);
}

static struct nlmsghdr *add_link(struct netlink_request *request, uint16_t type, uint16_t flags,
                                 const char *name, struct ifinfomsg header)
{
    struct nlmsghdr *message = netlink_add(request, type, flags, &header, sizeof header);
    mnl_attr_put_strz(message, IFLA_IFNAME, name);
    return message;
}

static void put_mac(struct nlmsghdr *message, const char *text)
{
    struct ether_addr mac;
    mnl_attr_put(message, IFLA_ADDRESS, sizeof mac, ether_aton_r(text, &mac));
}

/* The caller has entered the gateway. */
static int raise_link(const struct gateway *gateway, const char *name, const char *address,
                      uint8_t prefix, struct err *e)
{
    const struct ifinfomsg up = {.ifi_flags = IFF_UP, .ifi_change = IFF_UP};
    const struct ifaddrmsg header = {AF_INET, prefix, .ifa_index = if_nametoindex(name)};
    struct netlink_request request = NETLINK_SMALL_REQUEST;
    struct nlmsghdr *message = add_link(&request, RTM_SETLINK, NLM_F_ACK, name, up);
    mnl_attr_put_u32(message, IFLA_MTU, ADDRESS_PLAN_MTU);
    mnl_attr_put_u32(message, IFLA_TXQLEN, QUEUED_FRAMES);
    put_mac(message, ADDRESS_PLAN_GATEWAY_MAC);
    message = netlink_add(&request, RTM_NEWADDR, CREATE, &header, sizeof header);
    mnl_attr_put_u32(message, IFA_LOCAL, inet_addr(address));
    if (netlink_call(gateway->links, &request, NULL, NULL, e) < 0)
        return err_wrap(e, "setting up the link %s", name);
    return 0;
}

static int add_default_route(const struct gateway *gateway, struct err *e)
{
    const struct rtmsg route = {AF_INET, .rtm_table = RT_TABLE_MAIN, .rtm_protocol = RTPROT_STATIC,
                                .rtm_type = RTN_UNICAST};
    struct netlink_request request = NETLINK_SMALL_REQUEST;
    struct nlmsghdr *message = netlink_add(&request, RTM_NEWROUTE, CREATE, &route, sizeof route);
    mnl_attr_put_u32(message, RTA_GATEWAY, inet_addr(UPLINK_ROUTER));
    return netlink_call(gateway->links, &request, NULL, NULL, e) < 0 ? err_wrap(e, "adding a route")
                                                                     : 0;
}

/* A tap with no owner would be for anyone in the namespace to attach to. */
static int keep_tap(int tap, uid_t owner, struct err *e)
{
    if (ioctl(tap, TUNSETOWNER, (unsigned long)owner) < 0 || ioctl(tap, TUNSETPERSIST, 1) < 0)
        return err_sys(e, "keeping a tap");
    return 0;
}

/* The tap outlives whoever is attached to it, and so do its counters. */
static int add_uplink(const struct gateway *gateway, uid_t owner, struct err *e)
{
    AUTO_FD int tap = make_tap(UPLINK, 0, e);
    if (tap < 0 || keep_tap(tap, owner, e) < 0)
        return err_code(e);
    fd_drop(&tap);
    if (raise_link(gateway, UPLINK, UPLINK_ADDRESS, 25, e) < 0 || add_default_route(gateway, e) < 0)
        return err_code(e);
    AUTO_FD int ipv4 = open("/proc/sys/net/ipv4", O_PATH | O_CLOEXEC);
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        if (write_text(ipv4, settings[i][0], settings[i][1], e) < 0)
            return err_code(e);
    }
    /* Eviction would lose the waiting packet when slirp4netns attaches, and cost TCP a second. */
    return write_if_present("/proc/sys/net/ipv4/conf/" UPLINK "/arp_evict_nocarrier", "0", e);
}

static int listen_for_dns(int type, struct err *e)
{
    const struct sockaddr_in any = {.sin_family = AF_INET, .sin_port = htons(53)};
    AUTO_FD int fd = socket(AF_INET, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, (const struct sockaddr *)&any, sizeof any) < 0 ||
        (type == SOCK_STREAM && listen(fd, 16) < 0))
        return err_sys(e, "listening for the guest's DNS queries");
    return fd_take(&fd);
}

static int open_sockets(struct gateway *gateway, struct err *e)
{
    gateway->links = netlink_open(NETLINK_ROUTE, e);
    gateway->uplink_wanted =
        netlink_watch(RTMGRP_NEIGH, offsetof(struct nlmsghdr, nlmsg_type), RTM_GETNEIGH, e);
    gateway->dns_udp = listen_for_dns(SOCK_DGRAM, e);
    gateway->dns_tcp = listen_for_dns(SOCK_STREAM, e);
    gateway->log = event_log_create(e);
    if (gateway->log < 0 || gateway->links < 0 || gateway->uplink_wanted < 0 ||
        gateway->dns_udp < 0 || gateway->dns_tcp < 0)
        return err_code(e);
    return 0;
}

int gateway_open(struct gateway *gateway, uid_t uid, gid_t gid, struct err *e)
{
    *gateway = (struct gateway){-1, -1, -1, -1, -1, -1, -1, -1, -1};
    if (make_namespaces(gateway, uid, gid, e) < 0)
        return err_code(e);
    AUTO(leave) int home = enter(gateway, e);
    if (home < 0)
        return err_code(e);
    /* The firewall is loaded before any link exists. */
    gateway->firewall = firewall_open(e);
    if (gateway->firewall < 0 || open_sockets(gateway, e) < 0)
        return err_code(e);
    if (write_if_present("/proc/sys/net/ipv6/conf/default/disable_ipv6", "1", e) < 0)
        return err_code(e);
    return add_uplink(gateway, uid, e);
}

void gateway_close(struct gateway *gateway)
{
    fd_drop(&gateway->diverted);
    fd_drop(&gateway->log);
    fd_drop(&gateway->dns_tcp);
    fd_drop(&gateway->dns_udp);
    fd_drop(&gateway->uplink_wanted);
    fd_drop(&gateway->firewall);
    fd_drop(&gateway->links);
    fd_drop(&gateway->namespace);
    fd_drop(&gateway->user_namespace);
}

int gateway_add_veth(const struct gateway *gateway, int guest_namespace, struct err *e)
{
    struct netlink_request request = NETLINK_SMALL_REQUEST;
    struct nlmsghdr *message =
        add_link(&request, RTM_NEWLINK, CREATE, GUEST_LINK, (struct ifinfomsg){0});
    struct nlattr *info = mnl_attr_nest_start(message, IFLA_LINKINFO);
    mnl_attr_put_strz(message, IFLA_INFO_KIND, "veth");
    struct nlattr *data = mnl_attr_nest_start(message, IFLA_INFO_DATA);
    struct nlattr *peer = mnl_attr_nest_start(message, VETH_INFO_PEER);
    mnl_nlmsg_put_extra_header(message, sizeof(struct ifinfomsg));
    mnl_attr_put_strz(message, IFLA_IFNAME, ADDRESS_PLAN_GUEST_LINK);
    mnl_attr_put_u32(message, IFLA_NET_NS_FD, (uint32_t)guest_namespace);
    put_mac(message, ADDRESS_PLAN_GUEST_MAC);
    mnl_attr_nest_end(message, peer);
    mnl_attr_nest_end(message, data);
    mnl_attr_nest_end(message, info);
    if (netlink_call(gateway->links, &request, NULL, NULL, e) < 0)
        return err_wrap(e, "making a veth pair");
    AUTO(leave) int home = enter(gateway, e);
    return home < 0 ? err_code(e) : raise_link(gateway, GUEST_LINK, ADDRESS_PLAN_GATEWAY, 30, e);
}

int gateway_add_tap(const struct gateway *gateway, struct err *e)
{
    AUTO(leave) int home = enter(gateway, e);
    AUTO_FD int tap = home < 0 ? -1 : make_tap(GUEST_LINK, IFF_VNET_HDR, e);
    if (tap < 0 || raise_link(gateway, GUEST_LINK, ADDRESS_PLAN_GATEWAY, 30, e) < 0)
        return err_code(e);
    return fd_take(&tap);
}

int gateway_offer_tap(const struct gateway *gateway, uid_t owner, struct err *e)
{
    AUTO_FD int tap = gateway_add_tap(gateway, e);
    return tap < 0 ? tap : keep_tap(tap, owner, e);
}

/* Packets with the mark are delivered to the gateway itself, whatever their address. */
static int route_diverted(const struct gateway *gateway, struct err *e)
{
    const struct ifinfomsg up = {.ifi_flags = IFF_UP, .ifi_change = IFF_UP};
    const struct fib_rule_hdr rule = {AF_INET, .table = DIVERTED_TABLE, .action = FR_ACT_TO_TBL};
    const struct rtmsg route = {AF_INET, .rtm_table = DIVERTED_TABLE, .rtm_protocol = RTPROT_STATIC,
                                .rtm_scope = RT_SCOPE_HOST, .rtm_type = RTN_LOCAL};
    struct netlink_request request = NETLINK_SMALL_REQUEST;
    add_link(&request, RTM_SETLINK, NLM_F_ACK, "lo", up);
    mnl_attr_put_u32(netlink_add(&request, RTM_NEWRULE, CREATE, &rule, sizeof rule), FRA_FWMARK,
                     DIVERTED_MARK);
    mnl_attr_put_u32(netlink_add(&request, RTM_NEWROUTE, CREATE, &route, sizeof route), RTA_OIF,
                     if_nametoindex("lo"));
    if (netlink_call(gateway->links, &request, NULL, NULL, e) < 0)
        return err_wrap(e, "routing connections to the proxy");
    return 0;
}

int gateway_add_diversion(struct gateway *gateway, struct err *e)
{
    const struct sockaddr_in address = {AF_INET, htons(DIVERTED_PORT),
                                        .sin_addr = {htonl(INADDR_LOOPBACK)}};
    AUTO(leave) int home = enter(gateway, e);
    if (home < 0 || route_diverted(gateway, e) < 0 || firewall_add_diversion(e) < 0)
        return err_code(e);
    AUTO_FD int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, IPPROTO_IP, IP_TRANSPARENT, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, (const struct sockaddr *)&address, sizeof address) < 0 ||
        listen(fd, DIVERTED_BACKLOG) < 0)
        return err_sys(e, "listening for the proxy's connections");
    gateway->diverted = fd_take(&fd);
    return 0;
}

static void note_counters(void *counters, const struct nlmsghdr *reply)
{
    netlink_get(reply, sizeof(struct ifinfomsg), IFLA_STATS64, counters,
                offsetof(struct rtnl_link_stats64, rx_errors));
}

int gateway_measure(const struct gateway *gateway, uint64_t *ingress, uint64_t *egress,
                    struct err *e)
{
    struct rtnl_link_stats64 counters = {0};
    struct netlink_request request = NETLINK_SMALL_REQUEST;
    add_link(&request, RTM_GETLINK, NLM_F_ACK, UPLINK, (struct ifinfomsg){0});
    if (netlink_call(gateway->links, &request, note_counters, &counters, e) < 0)
        return err_wrap(e, "reading the uplink's counters");
    *ingress = counters.rx_bytes;
    *egress = counters.tx_bytes;
    return 0;
}
