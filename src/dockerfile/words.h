/*
 * words.h: the quotes, escapes and variables in a Dockerfile's words, by Docker's rules.
 *
 * Trust: the text is a tenant's. The result's size, the nesting and the work all have limits, and
 *        every failure but a want of memory is a refusal.
 */
#pragma once

#include "base/json.h"

#define WORD_MAX_BYTES (1u << 20)
#define WORD_MAX_DEPTH 32
/* How much work all the expansions of one build may take, in bytes that are copied or compared. */
#define EXPANSION_BUDGET (INT64_C(1) << 28)

struct expansion {
    char escape;
    const json_t *variables; /* an object of strings */
    int64_t *budget;
};

/* Splits text at the blanks outside quotes, and leaves each word as it was written. */
json_t *words_split(const char *text, char escape);

/* Appends the word with its quotes and escapes removed and its variables replaced. */
int word_expand(const struct expansion *how, const char *word, struct buf *out, struct err *e);
/* The same for a here-document, in which quotes are ordinary characters. */
int document_expand(const struct expansion *how, const char *text, struct buf *out, struct err *e);
