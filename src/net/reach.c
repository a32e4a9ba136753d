#include "net/reach.h"

#include <string.h>

#include "base/text.h"
#include "net/firewall.h"
#include "net/host.h"

struct resolved {
    uint32_t address;
    char *name;
};

static bool is_barred(const struct reach *reach, const struct rules *rules, uint32_t address)
{
    return range_set_has(&reach->closed, address) || range_set_has(&rules->denied, address);
}

static int enforce(const struct reach *reach, const struct rules *rules, struct err *e)
{
    AUTO_RANGES struct range_set ranges = {0};
    range_set_add_all(&ranges, &rules->allowed);
    range_set_remove_all(&ranges, &rules->denied);
    range_set_remove_all(&ranges, &reach->closed);
    AUTO_FREE uint32_t *addresses = calloc(reach->resolved_count + 1, sizeof(*addresses));
    if (!addresses)
        return err_no_memory(e);
    size_t count = 0;
    for (size_t i = 0; i < reach->resolved_count; i++) {
        const struct resolved *one = &reach->resolved[i];
        if (!is_barred(reach, rules, one->address) && rules_allow_name(rules, one->name))
            addresses[count++] = one->address;
    }
    return firewall_replace(reach->firewall, &ranges, addresses, count, e);
}

int reach_survey_host(struct reach *reach, const struct network_config *site, struct err *e)
{
    AUTO_RANGES struct range_set closed = {0};
    if (host_closed_ranges(site, &closed, e) < 0)
        return err_code(e);
    struct range_set earlier = reach->closed;
    reach->closed = closed;
    closed = earlier;
    return enforce(reach, &reach->rules, e);
}

int reach_set_rules(struct reach *reach, const void *packed, size_t length, struct err *e)
{
    AUTO(rules_free) struct rules rules = {0};
    if (rules_unpack(packed, length, &rules, e) < 0 || enforce(reach, &rules, e) < 0)
        return err_code(e);
    struct rules earlier = reach->rules;
    reach->rules = rules;
    rules = earlier;
    return 0;
}

static void forget(struct reach *reach, size_t from, size_t count)
{
    if (count == 0)
        return;
    for (size_t i = from; i < from + count; i++)
        free(reach->resolved[i].name);
    reach->resolved_count -= count;
    memmove(reach->resolved + from, reach->resolved + from + count,
            (reach->resolved_count - from) * sizeof(struct resolved));
}

/* Keeps the list in the order of the latest lookups. */
static int remember(struct reach *reach, const char *name, uint32_t address, struct err *e)
{
    struct resolved *all = reallocarray(reach->resolved, reach->resolved_count + 1, sizeof(*all));
    if (!all)
        return err_no_memory(e);
    reach->resolved = all;
    char *copy = strdup(name);
    if (!copy)
        return err_no_memory(e);
    for (size_t i = 0; i < reach->resolved_count; i++) {
        if (all[i].address == address && text_equal(all[i].name, name)) {
            forget(reach, i, 1);
            break;
        }
    }
    all[reach->resolved_count++] = (struct resolved){address, copy};
    return 0;
}

int reach_judge(struct reach *reach, const struct lookup *lookup, struct verdict *out,
                struct err *e)
{
    struct verdict verdict = {.allowed = true};
    *out = (struct verdict){0};
    if (!memchr(lookup->name, '\0', sizeof lookup->name) || !domain_is_valid(lookup->name) ||
        lookup->count > LOOKUP_MAX_ADDRESSES)
        return err_set(e, -EBADMSG, "the resolver sent a malformed lookup");
    if (!rules_allow_name(&reach->rules, lookup->name))
        return 0;
    if (reach->resolved_count + lookup->count > REACH_MAX_RESOLVED) {
        forget(reach, 0, REACH_MAX_RESOLVED / 2);
        if (enforce(reach, &reach->rules, e) < 0)
            return err_code(e);
    }
    for (size_t i = 0; i < lookup->count; i++) {
        if (is_barred(reach, &reach->rules, lookup->addresses[i]))
            continue;
        if (remember(reach, lookup->name, lookup->addresses[i], e) < 0)
            return err_code(e);
        verdict.addresses[verdict.count++] = lookup->addresses[i];
    }
    if (firewall_add(reach->firewall, verdict.addresses, verdict.count, e) < 0)
        return err_code(e);
    *out = verdict;
    return 0;
}

void reach_free(struct reach *reach)
{
    forget(reach, 0, reach->resolved_count);
    free(reach->resolved);
    range_set_free(&reach->closed);
    rules_free(&reach->rules);
}
