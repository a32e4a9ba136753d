#include "net/allowed_set.h"

#include <string.h>

#include "base/text.h"
#include "net/firewall.h"
#include "net/host.h"

struct resolved {
    uint32_t address;
    char *name;
};

static bool is_denied(const struct allowed_set *allowed, const struct rules *rules,
                      uint32_t address)
{
    return range_set_has(&allowed->closed, address) || range_set_has(&rules->denied, address);
}

static int enforce(const struct allowed_set *allowed, const struct rules *rules, struct err *e)
{
    AUTO_RANGES struct range_set ranges = {0};
    range_set_add_all(&ranges, &rules->allowed);
    range_set_remove_all(&ranges, &rules->denied);
    range_set_remove_all(&ranges, &allowed->closed);
    AUTO_FREE uint32_t *addresses = calloc(allowed->resolved_count + 1, sizeof(*addresses));
    if (!addresses)
        return err_no_memory(e);
    size_t count = 0;
    for (size_t i = 0; i < allowed->resolved_count; i++) {
        const struct resolved *one = &allowed->resolved[i];
        if (!is_denied(allowed, rules, one->address) && rules_allow_name(rules, one->name))
            addresses[count++] = one->address;
    }
    struct diversion diversion = {.takes_all = rules->has_proxy && rules->ports.length == 0,
                                  .is_strict = rules->is_strict,
                                  .ports = (const uint32_t *)rules->ports.bytes,
                                  .port_count = rules->ports.length / sizeof(uint32_t)};
    if (rules->has_proxy) {
        range_set_add(&diversion.reachable, cidr_range(0, 0));
        range_set_remove_all(&diversion.reachable, &rules->denied);
        range_set_remove_all(&diversion.reachable, &allowed->closed);
    }
    int result = firewall_replace(allowed->firewall, &ranges, addresses, count,
                                  allowed->can_divert ? &diversion : NULL, e);
    range_set_free(&diversion.reachable);
    return result;
}

int allowed_set_follow_host(struct allowed_set *allowed, const struct network_config *config,
                            struct err *e)
{
    AUTO_RANGES struct range_set closed = {0};
    if (host_closed_ranges(config, &closed, e) < 0)
        return err_code(e);
    struct range_set earlier = allowed->closed;
    allowed->closed = closed;
    closed = earlier;
    return enforce(allowed, &allowed->rules, e);
}

int allowed_set_apply_rules(struct allowed_set *allowed, struct rules *rules, struct err *e)
{
    if (enforce(allowed, rules, e) < 0)
        return err_code(e);
    struct rules earlier = allowed->rules;
    allowed->rules = *rules;
    *rules = earlier;
    return 0;
}

static void forget(struct allowed_set *allowed, size_t from, size_t count)
{
    if (count == 0)
        return;
    for (size_t i = from; i < from + count; i++)
        free(allowed->resolved[i].name);
    allowed->resolved_count -= count;
    memmove(allowed->resolved + from, allowed->resolved + from + count,
            (allowed->resolved_count - from) * sizeof(struct resolved));
}

/* Keeps the list in the order of the latest lookups. */
static int remember(struct allowed_set *allowed, const char *name, uint32_t address, struct err *e)
{
    struct resolved *all =
        reallocarray(allowed->resolved, allowed->resolved_count + 1, sizeof(*all));
    if (!all)
        return err_no_memory(e);
    allowed->resolved = all;
    char *copy = strdup(name);
    if (!copy)
        return err_no_memory(e);
    for (size_t i = 0; i < allowed->resolved_count; i++) {
        if (all[i].address == address && text_equal(all[i].name, name)) {
            forget(allowed, i, 1);
            break;
        }
    }
    all[allowed->resolved_count++] = (struct resolved){address, copy};
    return 0;
}

/* The proxy may also ask for the host of a forwardURL, so its lookups open nothing to the guest. */
static void answer_proxy(const struct allowed_set *allowed, const struct lookup *lookup,
                         struct lookup_reply *out)
{
    out->allowed = allowed->rules.has_proxy;
    for (size_t i = 0; out->allowed && i < lookup->count; i++) {
        if (!is_denied(allowed, &allowed->rules, lookup->addresses[i]))
            out->addresses[out->count++] = lookup->addresses[i];
    }
}

int allowed_set_handle_lookup(struct allowed_set *allowed, const struct lookup *lookup,
                              struct lookup_reply *out, struct err *e)
{
    struct lookup_reply reply = {.allowed = true};
    *out = (struct lookup_reply){0};
    if (!memchr(lookup->name, '\0', sizeof lookup->name) || !domain_is_valid(lookup->name) ||
        lookup->count > LOOKUP_MAX_ADDRESSES)
        return err_set(e, -EBADMSG, "the resolver sent a malformed lookup");
    if (lookup->for_proxy)
        answer_proxy(allowed, lookup, out);
    if (lookup->for_proxy || !rules_allow_name(&allowed->rules, lookup->name))
        return 0;
    if (allowed->resolved_count + lookup->count > ALLOWED_SET_MAX_RESOLVED) {
        forget(allowed, 0, ALLOWED_SET_MAX_RESOLVED / 2);
        if (enforce(allowed, &allowed->rules, e) < 0)
            return err_code(e);
    }
    for (size_t i = 0; i < lookup->count; i++) {
        if (is_denied(allowed, &allowed->rules, lookup->addresses[i]))
            continue;
        if (remember(allowed, lookup->name, lookup->addresses[i], e) < 0)
            return err_code(e);
        reply.addresses[reply.count++] = lookup->addresses[i];
    }
    if (reply.count > 0 && firewall_add(allowed->firewall, reply.addresses, reply.count, e) < 0)
        return err_code(e);
    *out = reply;
    return 0;
}

void allowed_set_free(struct allowed_set *allowed)
{
    forget(allowed, 0, allowed->resolved_count);
    free(allowed->resolved);
    range_set_free(&allowed->closed);
    rules_free(&allowed->rules);
}
