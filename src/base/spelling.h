/* spelling.h: finding the word that someone meant to type. */
#pragma once

#include <stddef.h>

/* Zero-initialise it, offer every valid word, then read `word`. */
struct nearest {
    const char *word;
    size_t distance; /* insertions, deletions, changes and swaps, ignoring case */
};

void nearest_offer(struct nearest *best, const char *typed, const char *valid);
