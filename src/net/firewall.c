#include "net/firewall.h"

#include <arpa/inet.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/process.h"
#include "net/helper.h"
#include "net/netlink.h"
#include "net/plan.h"

#define TABLE "firsthand"
#define FROM_GUEST "iifname " GUEST_LINK " ip saddr " PLAN_GUEST
#define TO_GUEST "iifname " UPLINK " ip daddr " PLAN_GUEST
#define ENTRIES_PER_MESSAGE 512

/* Only `ip` matches accept anything, so IPv6 falls through to the drop. */
static const char ruleset[] =
    "table inet " TABLE " {\n"
    "  set ranges { type ipv4_addr; flags interval; }\n"
    "  set addresses { type ipv4_addr; }\n"
    "  chain refuse {\n"
    "    meta l4proto tcp reject with tcp reset\n"
    "    reject with icmpx type admin-prohibited\n"
    "  }\n"
    "  chain passing {\n"
    "    type filter hook forward priority 0; policy drop;\n"
    "    " FROM_GUEST " ip daddr @ranges accept\n"
    "    " TO_GUEST " ip saddr @ranges accept\n"
    "    " FROM_GUEST " ip daddr @addresses accept\n"
    "    " TO_GUEST " ip saddr @addresses accept\n"
    "    " TO_GUEST " ip saddr " UPLINK_ROUTER " ip protocol icmp accept\n"
    "    " FROM_GUEST " goto refuse\n"
    "    " TO_GUEST " goto refuse\n"
    "  }\n"
    "  chain arriving {\n"
    "    type filter hook input priority 0; policy drop;\n"
    "    " FROM_GUEST " ip daddr " PLAN_GATEWAY " udp dport 53 accept\n"
    "    " FROM_GUEST " ip daddr " PLAN_GATEWAY " tcp dport 53 accept\n"
    "    " FROM_GUEST " goto refuse\n"
    "  }\n"
    "}\n";

static int load_ruleset(struct err *e)
{
    char program[HELPER_PATH_SIZE], complaint[256] = "";
    if (helper_find("nft", "nftables", program, e) < 0)
        return err_code(e);
    AUTO_FD int input = memfd_create("ruleset", MFD_CLOEXEC);
    AUTO_FD int output = memfd_create("complaint", MFD_CLOEXEC);
    if (input < 0 || output < 0 || io_write_at(input, ruleset, sizeof ruleset - 1, 0) < 0)
        return err_sys(e, "writing the firewall's rules");
    const struct process_spec spec = {
        .argv = (const char *[]){program, "-f", "/proc/self/fd/0", NULL},
        .env = (const char *[]){NULL},
        .fds = (int[]){input, -1, output},
        .fd_count = 3,
    };
    AUTO(process_end) struct process nft = {0};
    if (process_start(&spec, &nft, e) < 0)
        return err_code(e);
    int status = process_wait(&nft, clock_steady_ms() + MINUTE_MS, e);
    if (status <= 0)
        return status;
    (void)io_read_at(output, complaint, sizeof complaint - 1, 0);
    return err_set(e, -ENOTSUP, "nft failed (the kernel needs nf_tables and nft_reject_inet): %s",
                   complaint);
}

int firewall_open(struct err *e)
{
    return load_ruleset(e) < 0 ? err_code(e) : netlink_open(NETLINK_NETFILTER, e);
}

static void put_batch_edge(struct buf *b, uint16_t type)
{
    const struct nfgenmsg header = {.res_id = htons(NFNL_SUBSYS_NFTABLES)};
    netlink_end(b, netlink_begin(b, type, 0, &header, sizeof header));
}

static size_t begin_change(struct buf *b, uint16_t change, const char *set)
{
    const struct nfgenmsg header = {.nfgen_family = NFPROTO_INET};
    size_t mark =
        netlink_begin(b, NFNL_SUBSYS_NFTABLES << 8 | change, NLM_F_ACK, &header, sizeof header);
    netlink_put_text(b, NFTA_SET_ELEM_LIST_TABLE, TABLE);
    netlink_put_text(b, NFTA_SET_ELEM_LIST_SET, set);
    return mark;
}

static void put_element(struct buf *b, uint32_t address, bool ends_interval)
{
    size_t element = netlink_nest(b, NFTA_LIST_ELEM);
    if (ends_interval)
        netlink_put_u32(b, NFTA_SET_ELEM_FLAGS, htonl(NFT_SET_ELEM_INTERVAL_END));
    size_t key = netlink_nest(b, NFTA_SET_ELEM_KEY);
    netlink_put_u32(b, NFTA_DATA_VALUE, htonl(address));
    netlink_end_nest(b, key);
    netlink_end_nest(b, element);
}

static void put_address(struct buf *b, const void *addresses, size_t index)
{
    put_element(b, ((const uint32_t *)addresses)[index], false);
}

static void put_range(struct buf *b, const void *ranges, size_t index)
{
    struct range range = ((const struct range *)ranges)[index];
    put_element(b, range.first, false);
    if (range.last < UINT32_MAX)
        put_element(b, range.last + 1, true);
}

static void put_entries(struct buf *b, const char *set, const void *entries, size_t count,
                        void (*put)(struct buf *, const void *, size_t))
{
    for (size_t i = 0; i < count;) {
        size_t message = begin_change(b, NFT_MSG_NEWSETELEM, set);
        size_t list = netlink_nest(b, NFTA_SET_ELEM_LIST_ELEMENTS);
        do
            put(b, entries, i++);
        while (i < count && i % ENTRIES_PER_MESSAGE);
        netlink_end_nest(b, list);
        netlink_end(b, message);
    }
}

static int commit(int fd, struct buf *batch, struct err *e)
{
    put_batch_edge(batch, NFNL_MSG_BATCH_END);
    return netlink_call(fd, batch, NULL, NULL, e) < 0 ? err_wrap(e, "changing the firewall") : 0;
}

int firewall_replace(int fd, const struct range_set *ranges, const uint32_t *addresses,
                     size_t count, struct err *e)
{
    AUTO_BUF struct buf batch = {.failed = ranges->failed};
    put_batch_edge(&batch, NFNL_MSG_BATCH_BEGIN);
    /* A deletion that lists no element empties the set. */
    netlink_end(&batch, begin_change(&batch, NFT_MSG_DELSETELEM, "ranges"));
    netlink_end(&batch, begin_change(&batch, NFT_MSG_DELSETELEM, "addresses"));
    put_entries(&batch, "ranges", ranges->ranges, ranges->count, put_range);
    put_entries(&batch, "addresses", addresses, count, put_address);
    return commit(fd, &batch, e);
}

int firewall_add(int fd, const uint32_t *addresses, size_t count, struct err *e)
{
    AUTO_BUF struct buf batch = {0};
    put_batch_edge(&batch, NFNL_MSG_BATCH_BEGIN);
    put_entries(&batch, "addresses", addresses, count, put_address);
    return count ? commit(fd, &batch, e) : 0;
}
