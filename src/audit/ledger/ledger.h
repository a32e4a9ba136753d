/*
 * ledger.h: a list of the values that cross from a guest to its host, and what guards each.
 *
 * Reading is lenient about form (letter case, delimiters, encodings, spellings of yes) and strict
 * about meaning: a word that is not understood is an error with its line, never a default.
 * All text in a ledger that was read is valid UTF-8.
 */
#pragma once

#include "base/json.h"
#include "base/units.h"

#define LEDGER_MAX_BYTES (16 * MIB)
#define LEDGER_MAX_FIELDS 100000
#define DATE_SIZE sizeof "2000-01-31"

enum use { USE_LOCATE, USE_AUTHORIZE, USE_VERIFY, USE_DECIDE, USE_OBSERVE, USE_DISPLAY, USE_COUNT };
#define USE_BIT(use) (1U << (use))

/* In each enum below, zero means that the ledger does not say. */
enum guard {
    GUARD_DERIVED = 1,
    GUARD_SIGNED,
    GUARD_RERUN,
    GUARD_VALIDATED,
    GUARD_SECRET,
    GUARD_NONE,
    GUARD_UNKNOWN,
};
enum reach { REACH_OWN_SANDBOX = 1, REACH_OWN_TENANT, REACH_OTHER_TENANTS, REACH_HOST };
enum answer { ANSWER_YES = 1, ANSWER_NO };
enum tenancy { TENANCY_MULTI = 1, TENANCY_SINGLE };

struct ledger_field {
    char *name, *stored_in, *read_by, *evidence, *note, *accepted; /* NULL where not given */
    char accepted_until[DATE_SIZE];
    unsigned uses;    /* USE_BITs */
    unsigned guard;   /* enum guard */
    unsigned affects; /* enum reach */
    /* enum answer */
    unsigned claim, bound_to_tenant, value_from_guest, key_in_guest, bounded;
    size_t line;
};

struct ledger {
    char *harness;
    unsigned tenancy; /* enum tenancy */
    struct ledger_field *fields;
    size_t count;
    size_t unread_columns; /* of a CSV file, under headings that are nothing like a key */
    json_t *positions;     /* each name's index in `fields` */
};

/* Reads YAML, JSON or CSV. `file_name` is only a hint at which. Free `out` even after a failure. */
int ledger_parse(const void *bytes, size_t length, const char *file_name, struct ledger *out,
                 struct err *e);
/* The same for the file at `path`, where "-" is standard input. */
int ledger_load(const char *path, struct ledger *out, struct err *e);
const char *ledger_shown_name(const char *path);
void ledger_free(struct ledger *ledger);

/* Returns the field of that name, else the longest that ends in '*' and covers it, else NULL. */
const struct ledger_field *ledger_find(const struct ledger *ledger, const char *name);

/* Returns the keys that the field gives, in their standard spelling. */
json_t *ledger_field_json(const struct ledger_field *field);

int tenancy_parse(const char *text, unsigned *out, struct err *e);
const char *tenancy_name(unsigned tenancy);
const char *use_name(enum use use);
const char *guard_name(unsigned guard);
/* Appends the names of the uses, with ", " between them. */
void uses_append(struct buf *out, unsigned uses);
