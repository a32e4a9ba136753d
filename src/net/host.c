/* The host's addresses come from the local routing table, which has those of no interface too. */
#include "net/host.h"

#include <linux/rtnetlink.h>

#include "base/buf.h"
#include "net/netlink.h"

int host_watch(struct err *e)
{
    return netlink_watch(RTMGRP_IPV4_ROUTE, NLMSG_HDRLEN + offsetof(struct rtmsg, rtm_table),
                         RT_TABLE_LOCAL, e);
}

static void note_route(void *ranges, const struct nlmsghdr *reply)
{
    const struct rtmsg *route = mnl_nlmsg_get_payload(reply);
    uint32_t destination = 0;
    netlink_get(reply, sizeof(*route), RTA_DST, &destination, sizeof destination);
    struct range range = cidr_range(ntohl(destination), route->rtm_dst_len);
    buf_add(ranges, &range, sizeof range);
}

int host_closed_ranges(const struct network_config *config, struct range_set *out, struct err *e)
{
    const struct rtmsg local = {.rtm_family = AF_INET, .rtm_table = RT_TABLE_LOCAL};
    struct netlink_request request = NETLINK_SMALL_REQUEST;
    AUTO_BUF struct buf ranges = {0};
    AUTO_FD int fd = netlink_open(NETLINK_ROUTE, e);
    netlink_add(&request, RTM_GETROUTE, NLM_F_DUMP, &local, sizeof local);
    /* A namespace that has never had an address has no such table. */
    if (fd < 0 || (netlink_call(fd, &request, note_route, &ranges, e) < 0 && e->code != -ENOENT))
        return err_wrap(e, "listing the host's addresses");
    network_config_closed(config, (const struct range *)ranges.bytes,
                          ranges.length / sizeof(struct range), out);
    return ranges.failed || out->failed ? err_no_memory(e) : 0;
}
