#include "audit/probe/features.h"

static int compare(const void *left, const void *right)
{
    const struct feature *a = left, *b = right;
    if (a->place != b->place)
        return a->place < b->place ? -1 : 1;
    return (a->hash > b->hash) - (a->hash < b->hash);
}

void features_add(struct features *set, struct feature feature)
{
    buf_add(&set->items, &feature, sizeof feature);
}

void features_tally(struct features *set, const struct features *more)
{
    for (size_t i = 0; i < features_count(more); i++)
        features_add(set,
                     (struct feature){features_at(more, i)->hash, features_at(more, i)->place, 1});
}

void features_sort(struct features *set)
{
    size_t count = features_count(set), kept = 0;
    if (count == 0)
        return;
    qsort(set->items.bytes, count, sizeof(struct feature), compare);
    for (size_t i = 1; i < count; i++) {
        if (compare(features_at(set, kept), features_at(set, i)) == 0)
            features_at(set, kept)->count += features_at(set, i)->count;
        else
            *features_at(set, ++kept) = *features_at(set, i);
    }
    buf_truncate(&set->items, (kept + 1) * sizeof(struct feature));
}

void features_merge(struct features *set, const struct features *more)
{
    set->items.failed |= more->items.failed;
    if (!more->items.length)
        return;
    buf_add(&set->items, more->items.bytes, more->items.length);
    features_sort(set);
}

const struct feature *features_find(const struct features *set, const struct feature *feature)
{
    size_t count = features_count(set);
    return count ? bsearch(feature, set->items.bytes, count, sizeof *feature, compare) : NULL;
}

void features_select(const struct features *a, const struct features *b, bool is_shared,
                     struct features *out)
{
    for (size_t i = 0; i < features_count(a); i++) {
        if ((features_find(b, features_at(a, i)) != NULL) == is_shared)
            features_add(out, *features_at(a, i));
    }
    out->items.failed |= a->items.failed;
}

void features_remove(struct features *set, const struct features *unwanted)
{
    struct features kept = {0};
    features_select(set, unwanted, false, &kept);
    features_free(set);
    *set = kept;
}

void features_free(struct features *set)
{
    buf_free(&set->items);
}
