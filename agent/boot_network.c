#include "agent/boot_network.h"

#include <arpa/inet.h>
#include <net/if.h>
#include <net/route.h>
#include <string.h>
#include <sys/ioctl.h>

#include "base/scope.h"
#include "base/text.h"
#include "net/address_plan.h"

static struct sockaddr address_of(const char *text)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = inet_addr(text)};
    struct sockaddr generic;
    memcpy(&generic, &address, sizeof generic);
    return generic;
}

static int set(int fd, const char *link, unsigned long what, struct ifreq request)
{
    TEXT_COPY(request.ifr_name, link);
    return ioctl(fd, what, &request);
}

int boot_network_links(struct err *e)
{
    const char *link = ADDRESS_PLAN_GUEST_LINK;
    const struct ifreq up = {.ifr_flags = IFF_UP | IFF_MULTICAST};
    struct rtentry route = {
        .rt_dst = address_of("0.0.0.0"),
        .rt_genmask = address_of("0.0.0.0"),
        .rt_gateway = address_of(ADDRESS_PLAN_GATEWAY),
        .rt_flags = RTF_UP | RTF_GATEWAY,
    };
    AUTO_FD int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || set(fd, "lo", SIOCSIFFLAGS, up) < 0)
        return err_sys(e, "bringing up the loopback");
    if (!if_nametoindex(link))
        return 0;
    if (set(fd, link, SIOCSIFMTU, (struct ifreq){.ifr_mtu = ADDRESS_PLAN_MTU}) < 0 ||
        set(fd, link, SIOCSIFADDR, (struct ifreq){.ifr_addr = address_of(ADDRESS_PLAN_GUEST)}) <
            0 ||
        set(fd, link, SIOCSIFNETMASK,
            (struct ifreq){.ifr_addr = address_of(ADDRESS_PLAN_GUEST_MASK)}) < 0 ||
        set(fd, link, SIOCSIFFLAGS, up) < 0 || ioctl(fd, SIOCADDRT, &route) < 0)
        return err_sys(e, "setting up %s", link);
    return 0;
}
