/*
 * reading.h: turns the state after one run into features.
 *
 * The names of files and keys often hold a random id. So the words of names that the first two
 * honest runs do not share become "*", and places whose names are then alike count as one.
 */
#pragma once

#include "audit/probe/features.h"
#include "audit/state/state.h"

#define READING_MAX_FEATURES (16 * 1000 * 1000)
#define READING_MAX_WORDS (1000 * 1000) /* of one text */
#define READING_MAX_BINARY (256 * KIB)  /* of one value that is not text */

struct place {
    char *name;
    uint64_t bytes, values;
    bool is_partial; /* some of it has no features but those of whole values */
    bool has_rare_noise, size_varies;
};

/* Zero-initialised means empty. */
struct places {
    json_t *positions; /* by name */
    struct buf items;
    json_t *steady_words; /* those in names that the first two honest runs share */
    size_t usual_count;   /* the places of the first run come first */
};

/* Zero-initialised means empty. */
struct reading {
    struct places places; /* under their own names, until the reading is settled */
    struct features features;
    bool is_full; /* READING_MAX_FEATURES was reached */
    /* The value that is being read. */
    bool is_open, is_binary, is_in_token, is_numeric, is_joined;
    uint32_t place, tokens;
    uint64_t salt, whole, neighbour, word, previous, window, pieces;
    size_t word_length, digits; /* the second stops at a decimal point */
    uint64_t leading;           /* the word's first digits */
    uint64_t punctuation;       /* since the last word */
    uint8_t separator;
};

/* Its context is the reading. */
state_visitor reading_add;
void reading_free(struct reading *reading);

int places_learn_words(struct places *all, const struct reading *first,
                       const struct reading *second, struct err *e);
/* Appends the name under which `all` knows a place. */
void places_generalise(const struct places *all, const char *name, struct buf *out);

/* Moves the features to the places of `all`, which gains any that are new, and sorts them. */
int reading_settle(struct reading *reading, struct places *all, struct err *e);

void places_free(struct places *places);

static inline size_t places_count(const struct places *places)
{
    return places->items.length / sizeof(struct place);
}

static inline struct place *places_at(const struct places *places, size_t index)
{
    return (struct place *)places->items.bytes + index;
}
