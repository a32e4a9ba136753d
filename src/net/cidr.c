#include "net/cidr.h"

#include <arpa/inet.h>
#include <string.h>

#include "base/text.h"

struct range cidr_range(uint32_t address, unsigned bits)
{
    uint32_t host_mask = bits < 32 ? UINT32_MAX >> bits : 0;
    return (struct range){address & ~host_mask, address | host_mask};
}

enum cidr_kind cidr_parse(const char *text, struct range *out)
{
    char address[INET6_ADDRSTRLEN + sizeof("/128")];
    uint64_t bits = 32;
    if (!TEXT_COPY(address, text))
        return CIDR_MALFORMED;
    char *slash = strchr(address, '/');
    if (slash) {
        *slash = '\0';
        if (!text_to_u64(slash + 1, &bits))
            return CIDR_MALFORMED;
    }
    struct in6_addr six;
    if (bits <= 128 && inet_pton(AF_INET6, address, &six) == 1)
        return CIDR_IPV6;
    struct in_addr four;
    if (bits > 32 || inet_pton(AF_INET, address, &four) != 1)
        return CIDR_MALFORMED;
    *out = cidr_range(ntohl(four.s_addr), (unsigned)bits);
    return CIDR_IPV4;
}

/* Returns the index of the first range that does not end below `address`. */
static size_t seek(const struct range_set *set, uint32_t address)
{
    size_t low = 0, high = set->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (set->ranges[middle].last < address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Puts `count` ranges in the place of those from index `from` up to `to`. */
static void splice_ranges(struct range_set *set, size_t from, size_t to, const struct range *ranges,
                          size_t count)
{
    struct range *all = reallocarray(set->ranges, set->count + count + 1, sizeof(*all));
    if (!all) {
        set->failed = true;
        return;
    }
    memmove(all + from + count, all + to, (set->count - to) * sizeof(*all));
    memcpy(all + from, ranges, count * sizeof(*all));
    set->ranges = all;
    set->count = set->count - (to - from) + count;
}

void range_set_add(struct range_set *set, struct range range)
{
    size_t from = seek(set, range.first ? range.first - 1 : 0), to = from;
    for (; to < set->count && set->ranges[to].first <= (uint64_t)range.last + 1; to++) {
        if (set->ranges[to].first < range.first)
            range.first = set->ranges[to].first;
        if (set->ranges[to].last > range.last)
            range.last = set->ranges[to].last;
    }
    splice_ranges(set, from, to, &range, 1);
}

void range_set_remove(struct range_set *set, struct range range)
{
    struct range remains[2];
    size_t from = seek(set, range.first), to = from, count = 0;
    while (to < set->count && set->ranges[to].first <= range.last)
        to++;
    if (to == from)
        return;
    if (set->ranges[from].first < range.first)
        remains[count++] = (struct range){set->ranges[from].first, range.first - 1};
    if (set->ranges[to - 1].last > range.last)
        remains[count++] = (struct range){range.last + 1, set->ranges[to - 1].last};
    splice_ranges(set, from, to, remains, count);
}

void range_set_add_all(struct range_set *set, const struct range_set *other)
{
    set->failed |= other->failed;
    for (size_t i = 0; i < other->count; i++)
        range_set_add(set, other->ranges[i]);
}

void range_set_remove_all(struct range_set *set, const struct range_set *other)
{
    set->failed |= other->failed;
    for (size_t i = 0; i < other->count; i++)
        range_set_remove(set, other->ranges[i]);
}

bool range_set_has(const struct range_set *set, uint32_t address)
{
    size_t at = seek(set, address);
    return at < set->count && set->ranges[at].first <= address;
}

void range_set_free(struct range_set *set)
{
    free(set->ranges);
    *set = (struct range_set){0};
}
