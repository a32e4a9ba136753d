#include "net/firewall.h"

#include <arpa/inet.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/process.h"
#include "net/address_plan.h"
#include "net/netlink.h"

#define TABLE "firsthand"
#define FROM_GUEST "iifname " GUEST_LINK " ip saddr " ADDRESS_PLAN_GUEST
#define TO_GUEST "iifname " UPLINK " ip daddr " ADDRESS_PLAN_GUEST
#define ENTRIES_PER_MESSAGE 512
/* A range takes 40 bytes and an address 16. The rest covers the messages' headers. */
#define BATCH_BYTES(entries) (512 + 48 * (entries))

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
    "    " FROM_GUEST " ip daddr " ADDRESS_PLAN_GATEWAY " udp dport 53 accept\n"
    "    " FROM_GUEST " ip daddr " ADDRESS_PLAN_GATEWAY " tcp dport 53 accept\n"
    "    " FROM_GUEST " goto refuse\n"
    "  }\n"
    "}\n";

static int load_ruleset(struct err *e)
{
    char program[PATH_MAX], error_text[256] = "";
    if (process_find("nft", "nftables", NULL, program, e) < 0)
        return err_code(e);
    AUTO_FD int input = memfd_create("ruleset", MFD_CLOEXEC);
    AUTO_FD int output = memfd_create("error_text", MFD_CLOEXEC);
    if (input < 0 || output < 0 || io_write_at(input, ruleset, sizeof ruleset - 1, 0) < 0)
        return err_sys(e, "writing the firewall's rules");
    const struct process_spec spec = {
        .argv = (const char *[]){program, "-f", "/proc/self/fd/0", NULL},
        .env = (const char *[]){NULL},
        .fds = (int[]){input, -1, output},
        .fd_count = 3,
    };
    int status = process_run(&spec, clock_steady_ms() + MINUTE_MS, e);
    if (status <= 0)
        return status;
    (void)io_read_at(output, error_text, sizeof error_text - 1, 0);
    return err_set(e, -ENOTSUP, "nft failed (the kernel needs nf_tables and nft_reject_inet): %s",
                   error_text);
}

int firewall_open(struct err *e)
{
    return load_ruleset(e) < 0 ? err_code(e) : netlink_open(NETLINK_NETFILTER, e);
}

static void add_batch_edge(struct netlink_request *batch, uint16_t type)
{
    const struct nfgenmsg header = {.res_id = htons(NFNL_SUBSYS_NFTABLES)};
    netlink_add(batch, type, 0, &header, sizeof header);
}

static struct nlmsghdr *add_change(struct netlink_request *batch, uint16_t change, const char *set)
{
    const struct nfgenmsg header = {.nfgen_family = NFPROTO_INET};
    struct nlmsghdr *message =
        netlink_add(batch, NFNL_SUBSYS_NFTABLES << 8 | change, NLM_F_ACK, &header, sizeof header);
    mnl_attr_put_strz(message, NFTA_SET_ELEM_LIST_TABLE, TABLE);
    mnl_attr_put_strz(message, NFTA_SET_ELEM_LIST_SET, set);
    return message;
}

static void put_element(struct nlmsghdr *message, uint32_t address, bool ends_interval)
{
    struct nlattr *element = mnl_attr_nest_start(message, NFTA_LIST_ELEM);
    if (ends_interval)
        mnl_attr_put_u32(message, NFTA_SET_ELEM_FLAGS, htonl(NFT_SET_ELEM_INTERVAL_END));
    struct nlattr *key = mnl_attr_nest_start(message, NFTA_SET_ELEM_KEY);
    mnl_attr_put_u32(message, NFTA_DATA_VALUE, htonl(address));
    mnl_attr_nest_end(message, key);
    mnl_attr_nest_end(message, element);
}

static void put_address(struct nlmsghdr *message, const void *addresses, size_t index)
{
    put_element(message, ((const uint32_t *)addresses)[index], false);
}

static void put_range(struct nlmsghdr *message, const void *ranges, size_t index)
{
    struct range range = ((const struct range *)ranges)[index];
    put_element(message, range.first, false);
    if (range.last < UINT32_MAX)
        put_element(message, range.last + 1, true);
}

static void add_entries(struct netlink_request *batch, const char *set, const void *entries,
                        size_t count, void (*put)(struct nlmsghdr *, const void *, size_t))
{
    for (size_t i = 0; i < count;) {
        struct nlmsghdr *message = add_change(batch, NFT_MSG_NEWSETELEM, set);
        struct nlattr *list = mnl_attr_nest_start(message, NFTA_SET_ELEM_LIST_ELEMENTS);
        do
            put(message, entries, i++);
        while (i < count && i % ENTRIES_PER_MESSAGE);
        mnl_attr_nest_end(message, list);
    }
}

int firewall_update(int fd, const struct range_set *ranges, const uint32_t *addresses, size_t count,
                    struct err *e)
{
    AUTO_FREE void *bytes = calloc(1, BATCH_BYTES(count + (ranges ? ranges->count : 0)));
    if (!bytes || (ranges && ranges->failed))
        return err_no_memory(e);
    struct netlink_request batch = {.bytes = bytes};
    add_batch_edge(&batch, NFNL_MSG_BATCH_BEGIN);
    if (ranges) {
        /* A deletion that lists no element empties the set. */
        add_change(&batch, NFT_MSG_DELSETELEM, "ranges");
        add_change(&batch, NFT_MSG_DELSETELEM, "addresses");
        add_entries(&batch, "ranges", ranges->ranges, ranges->count, put_range);
    }
    add_entries(&batch, "addresses", addresses, count, put_address);
    add_batch_edge(&batch, NFNL_MSG_BATCH_END);
    return netlink_call(fd, &batch, NULL, NULL, e) < 0 ? err_wrap(e, "changing the firewall") : 0;
}
