/*
 * features.h: sets of features, by which one run's state is compared with another's.
 *
 * A feature is a hash of something small that a place holds, such as a value or a word, with the
 * number of times that it is there. Comparing these, and not whole files or rows, leaves the rest
 * of a record open to judgement when one part of it is a random id or a time.
 */
#pragma once

#include "base/buf.h"

enum feature_kind {
    FEATURE_VALUES, /* counts the values in the place, so it is there if the place is */
    FEATURE_SIZE,   /* counts the place's words, or its bytes if it is not text */
    FEATURE_WHOLE,  /* a whole value */
    FEATURE_PIECE,  /* a word, alone or with what is beside it, or eight bytes of a binary value */
    FEATURE_LONG_WORD, /* a word so long that no two runs share it by chance */
    /* A value with the one before it in its row. It shows when rows swap their values. */
    FEATURE_NEIGHBOURS,
};

enum { FEATURE_KIND_MASK = 7 };

struct feature {
    uint64_t hash; /* its lowest bits are its kind */
    uint32_t place, count;
};

/* Zero-initialised means empty. All functions but the first three need it sorted, and keep it so.
 */
struct features {
    struct buf items;
};

void features_add(struct features *set, struct feature feature);
/* Adds each of `more` with a count of 1, so that sorting tells in how many sets it was. */
void features_tally(struct features *set, const struct features *more);
/* Sorts the set, and adds up the counts of equal features. */
void features_sort(struct features *set);

void features_merge(struct features *set, const struct features *more);
void features_remove(struct features *set, const struct features *unwanted);
/* Adds those of `a` that `b` has too, or with `is_shared` false those that it lacks, to `out`. */
void features_select(const struct features *a, const struct features *b, bool is_shared,
                     struct features *out);
/* Returns the set's own copy of the feature, with its count, or NULL. */
const struct feature *features_find(const struct features *set, const struct feature *feature);
void features_free(struct features *set);

#define AUTO_FEATURES AUTO(features_free)

static inline enum feature_kind feature_kind(const struct feature *feature)
{
    return (enum feature_kind)(feature->hash & FEATURE_KIND_MASK);
}

static inline size_t features_count(const struct features *set)
{
    return set->items.length / sizeof(struct feature);
}

static inline struct feature *features_at(const struct features *set, size_t index)
{
    return (struct feature *)set->items.bytes + index;
}
