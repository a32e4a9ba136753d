#include "net/firewall.h"

#include <arpa/inet.h>
#include <endian.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <string.h>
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
#define BATCH_BYTES(entries) (2048 + 48 * (entries))
#define TEXT_OF_(value) #value
#define TEXT_OF(value) TEXT_OF_(value)

/* The kernel notes each refused destination, and the time that is left says when that last was. */
#define REFUSAL_LIFETIME_MS DAY_MS
#define NOTE_REFUSAL(protocol)                                                                     \
    "    iifname " GUEST_LINK " meta l4proto " protocol                                            \
    " update @refused { ip daddr . meta l4proto . th dport }\n"
#define DIVERT(which, set)                                                                         \
    "    " FROM_GUEST " " which " ip daddr " set " tproxy ip to 127.0.0.1:" TEXT_OF(               \
        DIVERTED_PORT) " meta mark set " TEXT_OF(DIVERTED_MARK) " accept\n"
#define PREPEND(chain, rule) "insert rule inet " TABLE " " chain " " rule "\n"

/* clang-format off */
/* Only `ip` matches accept anything, so IPv6 falls through to the drop. */
static const char ruleset[] =
    "table inet " TABLE " {\n"
    "  set ranges { type ipv4_addr; flags interval; }\n"
    "  set addresses { type ipv4_addr; }\n"
    "  set refused {\n"
    "    type ipv4_addr . inet_proto . inet_service; flags dynamic, timeout;\n"
    "    timeout 1d; gc-interval 1h; size " TEXT_OF(EVENT_MAX_REFUSALS) ";\n"
    "  }\n"
    "  chain refuse {\n"
    NOTE_REFUSAL("tcp")
    NOTE_REFUSAL("udp")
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

/*
 * `diverted` and `strict` are switches, which hold the guest's address or nothing. TCP that is for
 * the proxy is never forwarded, so a proxy that has died opens nothing. Neither is QUIC, which would
 * pass by the rules.
 */
static const char diversion_ruleset[] =
    "table inet " TABLE " {\n"
    "  set diverted { type ipv4_addr; }\n"
    "  set strict { type ipv4_addr; }\n"
    "  set ports { type inet_service; }\n"
    "  set reachable { type ipv4_addr; flags interval; }\n"
    "  chain diverting {\n"
    "    type filter hook prerouting priority mangle;\n"
    DIVERT("ip saddr @diverted meta l4proto tcp", "@ranges")
    DIVERT("ip saddr @diverted meta l4proto tcp", "@addresses")
    DIVERT("tcp dport @ports", "@ranges")
    DIVERT("tcp dport @ports", "@addresses")
    "  }\n"
    "  chain leaving {\n"
    "    type filter hook output priority 0; policy drop;\n"
    "    oifname " UPLINK " ip daddr @reachable accept\n"
    "    oifname " GUEST_LINK " ip saddr @ranges accept\n"
    "    oifname " GUEST_LINK " ip saddr @addresses accept\n"
    "    oifname " GUEST_LINK " ip saddr " ADDRESS_PLAN_GATEWAY " accept\n"
    "    oifname lo meta l4proto udp accept\n"
    "    ip protocol icmp accept\n"
    "    tcp flags & rst != 0 accept\n"
    "    goto refuse\n"
    "  }\n"
    "}\n"
    PREPEND("passing", "ip saddr @strict ip daddr != @ranges goto refuse")
    PREPEND("passing", "ip daddr @strict ip saddr @addresses ip saddr != @ranges goto refuse")
    PREPEND("passing", "ip saddr @diverted udp dport 443 goto refuse")
    PREPEND("passing", "ip saddr @diverted meta l4proto tcp goto refuse")
    PREPEND("passing", "ip daddr @diverted meta l4proto tcp goto refuse")
    PREPEND("passing", FROM_GUEST " udp dport @ports goto refuse")
    PREPEND("passing", FROM_GUEST " tcp dport @ports goto refuse")
    PREPEND("passing", TO_GUEST " tcp sport @ports goto refuse")
    PREPEND("arriving", "iifname lo accept")
    PREPEND("arriving", "iifname " UPLINK " icmp type destination-unreachable accept")
    PREPEND("arriving", "iifname " UPLINK " ip saddr @reachable tcp dport != 53 accept")
    PREPEND("arriving", FROM_GUEST " meta mark " TEXT_OF(DIVERTED_MARK) " accept");
/* clang-format on */

static int load_rules(const char *rules, const char *modules, struct err *e)
{
    char program[PATH_MAX], error_text[256] = "";
    if (process_find("nft", "nftables", NULL, program, e) < 0)
        return err_code(e);
    AUTO_FD int input = memfd_create("ruleset", MFD_CLOEXEC);
    AUTO_FD int output = memfd_create("error_text", MFD_CLOEXEC);
    if (input < 0 || output < 0 || io_write_at(input, rules, strlen(rules), 0) < 0)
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
    return err_set(e, -ENOTSUP, "nft failed (the kernel needs %s): %s", modules, error_text);
}

int firewall_open(struct err *e)
{
    return load_rules(ruleset, "nf_tables and nft_reject_inet", e) < 0
               ? err_code(e)
               : netlink_open(NETLINK_NETFILTER, e);
}

int firewall_add_diversion(struct err *e)
{
    return load_rules(diversion_ruleset, "nft_tproxy", e);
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
        netlink_add(batch, NFNL_SUBSYS_NFTABLES << 8 | change,
                    change == NFT_MSG_GETSETELEM ? NLM_F_DUMP : NLM_F_ACK, &header, sizeof header);
    mnl_attr_put_strz(message, NFTA_SET_ELEM_LIST_TABLE, TABLE);
    mnl_attr_put_strz(message, NFTA_SET_ELEM_LIST_SET, set);
    return message;
}

static void put_element(struct nlmsghdr *message, const void *value, size_t size,
                        bool ends_interval)
{
    struct nlattr *element = mnl_attr_nest_start(message, NFTA_LIST_ELEM);
    if (ends_interval)
        mnl_attr_put_u32(message, NFTA_SET_ELEM_FLAGS, htonl(NFT_SET_ELEM_INTERVAL_END));
    struct nlattr *key = mnl_attr_nest_start(message, NFTA_SET_ELEM_KEY);
    mnl_attr_put(message, NFTA_DATA_VALUE, size, value);
    mnl_attr_nest_end(message, key);
    mnl_attr_nest_end(message, element);
}

static void put_address(struct nlmsghdr *message, const void *addresses, size_t index)
{
    put_element(message, &(uint32_t){htonl(((const uint32_t *)addresses)[index])}, 4, false);
}

static void put_port(struct nlmsghdr *message, const void *ports, size_t index)
{
    put_element(message, &(uint16_t){htons((uint16_t)((const uint32_t *)ports)[index])}, 2, false);
}

static void put_range(struct nlmsghdr *message, const void *ranges, size_t index)
{
    struct range range = ((const struct range *)ranges)[index];
    put_element(message, &(uint32_t){htonl(range.first)}, 4, false);
    if (range.last < UINT32_MAX)
        put_element(message, &(uint32_t){htonl(range.last + 1)}, 4, true);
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

/* A deletion that lists no element empties the set. */
static void replace_ranges(struct netlink_request *batch, const char *set,
                           const struct range_set *ranges)
{
    add_change(batch, NFT_MSG_DELSETELEM, set);
    add_entries(batch, set, ranges->ranges, ranges->count, put_range);
}

static void set_switch(struct netlink_request *batch, const char *set, bool is_on)
{
    const uint32_t guest = ntohl(inet_addr(ADDRESS_PLAN_GUEST));
    add_change(batch, NFT_MSG_DELSETELEM, set);
    add_entries(batch, set, &guest, is_on, put_address);
}

static int commit(int fd, struct netlink_request *batch, const uint32_t *addresses, size_t count,
                  struct err *e)
{
    add_entries(batch, "addresses", addresses, count, put_address);
    add_batch_edge(batch, NFNL_MSG_BATCH_END);
    return netlink_call(fd, batch, NULL, NULL, e) < 0 ? err_wrap(e, "changing the firewall") : 0;
}

int firewall_replace(int fd, const struct range_set *ranges, const uint32_t *addresses,
                     size_t count, const struct diversion *diversion, struct err *e)
{
    AUTO_FREE void *bytes = calloc(
        1, BATCH_BYTES(count + ranges->count +
                       (diversion ? diversion->reachable.count + diversion->port_count : 0)));
    if (!bytes || ranges->failed || (diversion && diversion->reachable.failed))
        return err_no_memory(e);
    struct netlink_request batch = {.bytes = bytes};
    add_batch_edge(&batch, NFNL_MSG_BATCH_BEGIN);
    replace_ranges(&batch, "ranges", ranges);
    add_change(&batch, NFT_MSG_DELSETELEM, "addresses");
    if (diversion) {
        set_switch(&batch, "diverted", diversion->takes_all);
        set_switch(&batch, "strict", diversion->is_strict);
        add_change(&batch, NFT_MSG_DELSETELEM, "ports");
        add_entries(&batch, "ports", diversion->ports, diversion->port_count, put_port);
        replace_ranges(&batch, "reachable", &diversion->reachable);
    }
    return commit(fd, &batch, addresses, count, e);
}

int firewall_add(int fd, const uint32_t *addresses, size_t count, struct err *e)
{
    AUTO_FREE void *bytes = calloc(1, BATCH_BYTES(count));
    if (!bytes)
        return err_no_memory(e);
    struct netlink_request batch = {.bytes = bytes};
    add_batch_edge(&batch, NFNL_MSG_BATCH_BEGIN);
    return commit(fd, &batch, addresses, count, e);
}

static const struct nlattr *find_nested(const struct nlattr *outer, uint16_t type)
{
    const struct nlattr *one;
    mnl_attr_for_each_nested(one, outer)
    {
        if (mnl_attr_get_type(one) == type)
            return one;
    }
    return NULL;
}

static void note_refusal(struct firewall_refusals *refusals, const struct nlattr *element)
{
    /* Each part of a key is padded to four bytes. */
    struct {
        uint32_t address;
        uint8_t protocol, padding[3];
        uint16_t port;
    } parts;
    const struct nlattr *key = find_nested(element, NFTA_SET_ELEM_KEY),
                        *value = key ? find_nested(key, NFTA_DATA_VALUE) : NULL,
                        *left = find_nested(element, NFTA_SET_ELEM_EXPIRATION);
    if (!value || !left || mnl_attr_get_payload_len(value) != sizeof parts ||
        refusals->count == EVENT_MAX_REFUSALS)
        return;
    memcpy(&parts, mnl_attr_get_payload(value), sizeof parts);
    int64_t age = REFUSAL_LIFETIME_MS - (int64_t)be64toh(mnl_attr_get_u64(left));
    refusals->all[refusals->count++] = (struct firewall_refusal){
        clock_wall_ms() - age, ntohl(parts.address), ntohs(parts.port), parts.protocol};
}

static void note_refusals(void *refusals, const struct nlmsghdr *reply)
{
    const struct nlattr *list, *element;
    mnl_attr_for_each(list, reply, sizeof(struct nfgenmsg))
    {
        if (mnl_attr_get_type(list) != NFTA_SET_ELEM_LIST_ELEMENTS)
            continue;
        mnl_attr_for_each_nested(element, list) note_refusal(refusals, element);
    }
}

int firewall_list_refusals(int fd, struct firewall_refusals *out, struct err *e)
{
    struct netlink_request request = NETLINK_SMALL_REQUEST;
    add_change(&request, NFT_MSG_GETSETELEM, "refused");
    out->count = 0;
    if (netlink_call(fd, &request, note_refusals, out, e) < 0)
        return err_wrap(e, "listing the firewall's refusals");
    return 0;
}
