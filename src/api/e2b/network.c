#include "api/e2b/network.h"

#include <string.h>

#include "api/e2b/network_rules.h"
#include "api/e2b/replies.h"
#include "base/text.h"
#include "net/cidr.h"
#include "net/request_rules.h"

#define EVERY_ADDRESS "0.0.0.0/0"

/* Sandboxes have no IPv6, so such a range says nothing. `names` is NULL where none may stand. */
static int sort_entries(const json_t *given, const char *key, struct range_set *ranges,
                        json_t *names, struct err *e)
{
    const json_t *entries = json_object_get(given, key);
    for (size_t i = 0; i < json_array_size(entries); i++) {
        json_t *entry = json_array_get(entries, i);
        const char *text = json_string_value(entry);
        char shown[96];
        struct range range;
        enum cidr_kind kind = cidr_parse(text, &range);
        if (kind == CIDR_IPV4)
            range_set_add(ranges, range);
        if (kind != CIDR_MALFORMED)
            continue;
        if (!names)
            return err_bad_request(e, "`%s` takes addresses and CIDR blocks, not `%s`", key,
                                   text_escape(shown, sizeof shown, text, strlen(text)));
        if (json_array_append(names, entry) < 0)
            return err_no_memory(e);
    }
    return 0;
}

/* Returns the fewest CIDR blocks that make up the set, or NULL if memory ran out. */
static json_t *to_cidrs(const struct range_set *set)
{
    AUTO_JSON json_t *cidrs = set->failed ? NULL : json_array();
    for (size_t i = 0; i < set->count; i++) {
        for (uint64_t at = set->ranges[i].first; at <= set->ranges[i].last;) {
            unsigned bits = 0;
            struct range block;
            while ((block = cidr_range((uint32_t)at, bits)).first != at ||
                   block.last > set->ranges[i].last)
                bits++;
            json_t *text =
                json_sprintf("%u.%u.%u.%u/%u", block.first >> 24, block.first >> 16 & 255,
                             block.first >> 8 & 255, block.first & 255, bits);
            if (json_array_append_new(cidrs, text) < 0)
                return NULL;
            at = (uint64_t)block.last + 1;
        }
    }
    return TAKE(cidrs);
}

static int make_custom(json_t *names, json_t *allowed, json_t *denied, struct network_policy *out,
                       struct err *e)
{
    *out = (struct network_policy){NETWORK_CUSTOM, .lists = {names, allowed, denied}};
    for (size_t i = 0; i < POLICY_LISTS; i++) {
        if (!out->lists[i])
            return err_no_memory(e);
        if (json_array_size(out->lists[i]) > POLICY_MAX_ENTRIES)
            return err_bad_request(e,
                                   "`allowOut` and `denyOut` together come to more than %d ranges",
                                   POLICY_MAX_ENTRIES);
    }
    return network_policy_check(out, e);
}

/* A policy with rules must be a custom one, even if it denies nothing. */
static int read_access(const json_t *given, bool no_internet, bool has_rules,
                       struct network_policy *out, struct err *e)
{
    AUTO_RANGES struct range_set allowed = {0}, denied = {0}, servers = {0};
    AUTO_JSON json_t *names = json_array();
    if (json_object_size(json_object_get(given, "egressProxy")))
        return err_unsupported(e, "Firsthand has no SOCKS proxy; leave out `egressProxy`");
    if (no_internet)
        range_set_add(&denied, cidr_range(0, 0));
    if (sort_entries(given, "allowOut", &allowed, names, e) < 0 ||
        sort_entries(given, "denyOut", &denied, NULL, e) < 0 ||
        sort_entries(given, "dnsServers", &servers, NULL, e) < 0)
        return err_code(e);
    if (allowed.failed || denied.failed)
        return err_no_memory(e);

    bool has_names = json_array_size(names) > 0;
    if (denied.count == 1 && denied.ranges[0].first == 0 && denied.ranges[0].last == UINT32_MAX) {
        if (has_names)
            range_set_add_all(&allowed, &servers);
        *out = (struct network_policy){.mode = NETWORK_DENY_ALL};
        return has_names || allowed.count
                   ? make_custom(TAKE(names), to_cidrs(&allowed), json_array(), out, e)
                   : 0;
    }
    if (has_names)
        return err_bad_request(e, "a name in `allowOut` needs " EVERY_ADDRESS " in `denyOut`");
    range_set_remove_all(&denied, &allowed);
    *out = (struct network_policy){.mode = NETWORK_ALLOW_ALL};
    return has_rules || denied.count || denied.failed
               ? make_custom(json_pack("[s]", "*"), json_pack("[s]", EVERY_ADDRESS),
                             to_cidrs(&denied), out, e)
               : 0;
}

int e2b_read_policy(const json_t *given, bool no_internet, struct network_policy *out,
                    struct err *e)
{
    AUTO_JSON json_t *rules = NULL;
    if (e2b_read_rules(json_object_get(given, "rules"), &rules, e) < 0 ||
        read_access(given, no_internet, json_array_size(rules) > 0, out, e) < 0)
        return err_code(e);
    /* Rules grant no access, so where nothing is allowed they have nothing to act on. */
    if (json_array_size(rules) == 0 || out->mode == NETWORK_DENY_ALL)
        return 0;
    out->rules = request_rules_describe(rules);
    out->open_rules = TAKE(rules);
    return out->rules ? 0 : err_no_memory(e);
}

static int show_rules(json_t *given, json_t *shown, struct err *e)
{
    AUTO_JSON json_t *rules = NULL;
    json_object_del(shown, "rules");
    if (!json_is_object(given))
        return 0;
    if (e2b_read_rules(given, &rules, e) < 0)
        return err_code(e);
    return json_object_set_new(shown, "rules", e2b_rules_json(rules)) < 0 ? err_no_memory(e) : 0;
}

int e2b_show_egress(const json_t *given, json_t *shown, struct err *e)
{
    static const char *const keys[] = {"allowOut", "denyOut", "dnsServers"};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        json_t *list = json_object_get(given, keys[i]);
        json_object_del(shown, keys[i]);
        if (json_is_array(list) && json_object_set(shown, keys[i], list) < 0)
            return err_no_memory(e);
    }
    return show_rules(json_object_get(given, "rules"), shown, e);
}
