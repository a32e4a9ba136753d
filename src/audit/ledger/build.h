/* build.h: what the readers of each file format share. Private to this folder. */
#pragma once

#include "audit/ledger/ledger.h"

struct ledger_key;

/* Returns the position of `typed` in the NULL-ended `words`. An error names the nearest word. */
int ledger_pick_word(const char *typed, const char *const *words, const char *what, struct err *e);
/* Whether the key starts with "x-". Such keys are the user's own. */
bool ledger_key_is_private(const char *typed);

const struct ledger_key *ledger_key_find(const char *typed);
/* Does what ledger_key_find does, and fills in `e` if there is no such key. */
const struct ledger_key *ledger_key_require(const char *typed, struct err *e);
/* Whether `typed` could be a misspelt key, and whether `value` could be an answer to one. */
bool ledger_resembles_key(const char *typed);
bool ledger_resembles_answer(const char *value);
/* Returns a bit that is unique to the key, for noticing a repeat, or 0 if its value is not read. */
unsigned ledger_key_bit(const struct ledger_key *key);
bool ledger_key_takes_list(const struct ledger_key *key);

/* For a key that takes a list, each call adds to it. */
int ledger_field_set(struct ledger_field *field, const struct ledger_key *key, const char *value,
                     struct err *e);
void ledger_field_free(struct ledger_field *field);
/* Checks the field as a whole and moves it into the ledger. */
int ledger_add(struct ledger *ledger, struct ledger_field *field, struct err *e);

/* These take UTF-8 with "\n" line ends and no NUL. */
int ledger_read_yaml(const char *text, struct ledger *out, struct err *e);
int ledger_read_csv(const char *text, struct ledger *out, struct err *e);
bool ledger_looks_like_csv(const char *text);

/* Turns any unambiguous spelling of a date into YYYY-MM-DD. */
int date_parse(const char *text, char out[static DATE_SIZE], struct err *e);

#define err_at_line(e, line) err_wrap(e, "line %zu", (size_t)(line))
