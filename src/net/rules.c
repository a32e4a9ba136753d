/*
 * A packed policy is its flags, the ports for its proxy, the allowed and the denied ranges, each
 * list with its count, and then domains.
 */
#include "net/rules.h"

#include "base/reader.h"
#include "net/domain.h"
#include "net/policy.h"

enum { WITHOUT_PROXY, WITH_PROXY, WITH_STRICT_PROXY };

_Static_assert(3 + 2 * NETWORK_MAX_DIVERTED_PORTS + 2 * (2 + 8 * POLICY_MAX_ENTRIES) +
                       POLICY_MAX_DOMAIN_BYTES + POLICY_MAX_ENTRIES <=
                   NETWORK_PACKED_MAX,
               "the largest policy fits");

static void pack_ranges(const json_t *cidrs, struct buf *out)
{
    AUTO_RANGES struct range_set set = {0};
    for (size_t i = 0; i < json_array_size(cidrs); i++) {
        struct range range;
        if (cidr_parse(json_string_value(json_array_get(cidrs, i)), &range) == CIDR_IPV4)
            range_set_add(&set, range);
    }
    out->failed |= set.failed;
    buf_add_u16(out, (uint16_t)set.count);
    for (size_t i = 0; i < set.count; i++) {
        buf_add_u32(out, set.ranges[i].first);
        buf_add_u32(out, set.ranges[i].last);
    }
}

int network_policy_pack(const struct network_policy *policy, const json_t *ports, struct buf *out,
                        struct err *e)
{
    /* A policy from the database is checked again, since an unread denial would fail open. */
    if (network_policy_check(policy, e) < 0)
        return err_code(e);
    AUTO_JSON json_t *all_names = json_pack("[s]", "*"),
                     *all_addresses = json_pack("[s]", "0.0.0.0/0");
    if (!all_names || !all_addresses)
        return err_no_memory(e);
    bool is_open = policy->mode == NETWORK_ALLOW_ALL;
    buf_add_u8(out, policy->strict                       ? WITH_STRICT_PROXY
                    : network_policy_needs_proxy(policy) ? WITH_PROXY
                                                         : WITHOUT_PROXY);
    buf_add_u16(out, (uint16_t)json_array_size(ports));
    for (size_t i = 0; i < json_array_size(ports); i++)
        buf_add_u16(out, (uint16_t)json_integer_value(json_array_get(ports, i)));
    pack_ranges(is_open ? all_addresses : policy->lists[POLICY_ALLOWED], out);
    pack_ranges(policy->lists[POLICY_DENIED], out);
    const json_t *domains = is_open ? all_names : policy->lists[POLICY_DOMAINS];
    for (size_t i = 0; i < json_array_size(domains); i++) {
        buf_add_text(out, json_string_value(json_array_get(domains, i)));
        buf_add_u8(out, 0);
    }
    return buf_check(out, e);
}

static void unpack_ports(struct reader *r, struct buf *out)
{
    size_t count = rd_u16(r);
    r->failed |= count > NETWORK_MAX_DIVERTED_PORTS;
    for (; count > 0 && !r->failed; count--)
        buf_add(out, &(uint32_t){rd_u16(r)}, sizeof(uint32_t));
}

static void unpack_ranges(struct reader *r, struct range_set *out)
{
    size_t count = rd_u16(r);
    r->failed |= count > POLICY_MAX_ENTRIES;
    for (; count > 0 && !r->failed; count--) {
        uint32_t first = rd_u32(r), last = rd_u32(r);
        r->failed |= first > last;
        if (!r->failed)
            range_set_add(out, (struct range){first, last});
    }
}

static void unpack_domains(struct reader *r, struct buf *out)
{
    for (size_t count = 0; r->left > 0 && !r->failed; count++) {
        size_t size = strnlen((const char *)r->at, r->left) + 1;
        const char *pattern = (const char *)rd_bytes(r, size);
        if (pattern && count < POLICY_MAX_ENTRIES && domain_pattern_is_valid(pattern))
            buf_add(out, pattern, size);
        else
            r->failed = true;
    }
}

int rules_unpack(const void *bytes, size_t length, struct rules *out, struct err *e)
{
    AUTO(rules_free) struct rules rules = {0};
    struct reader r = rd_over(bytes, length);
    unsigned flags = rd_u8(&r);
    r.failed |= length > NETWORK_PACKED_MAX || flags > WITH_STRICT_PROXY;
    rules.has_proxy = flags != WITHOUT_PROXY;
    rules.is_strict = flags == WITH_STRICT_PROXY;
    unpack_ports(&r, &rules.ports);
    unpack_ranges(&r, &rules.allowed);
    unpack_ranges(&r, &rules.denied);
    unpack_domains(&r, &rules.domains);
    if (rd_finish(&r) < 0)
        return err_set(e, -EBADMSG, "the packed network policy is malformed");
    if (rules.allowed.failed || rules.denied.failed || rules.domains.failed || rules.ports.failed)
        return err_no_memory(e);
    *out = rules;
    rules = (struct rules){0};
    return 0;
}

bool rules_allow_name(const struct rules *rules, const char *name)
{
    const char *patterns = buf_text(&rules->domains);
    for (size_t at = 0; at < rules->domains.length; at += strlen(patterns + at) + 1) {
        if (domain_matches(patterns + at, name))
            return true;
    }
    return false;
}

void rules_free(struct rules *rules)
{
    range_set_free(&rules->allowed);
    range_set_free(&rules->denied);
    buf_free(&rules->domains);
    buf_free(&rules->ports);
}
