/*
 * output.h: records on standard output, as tables for people or JSON for programs.
 *
 * Every cell is escaped, so no value can steer the terminal. A field that its object lists under
 * "guestReported" is shown with the mark "(guest-reported)".
 */
#pragma once

#include "base/json.h"
#include "command/command.h"

enum cell_kind {
    CELL_PLAIN,    /* any JSON value; lists become "a, b" and objects "k=v, k=v" */
    CELL_SIZE,     /* bytes */
    CELL_TIME,     /* milliseconds since 1970 */
    CELL_UTC_TIME, /* the same, shown in UTC and to the minute */
    CELL_DURATION, /* milliseconds */
};

/* A list of columns ends with an entry that has no heading. */
struct column {
    const char *heading; /* in lower case; tables raise it */
    const char *key;     /* a member of the row, or a path such as "session.id" */
    enum cell_kind kind;
};

/* Prints indented JSON, in ASCII. */
int print_json(const json_t *value, struct err *e);
/* Prints a line for each object in `rows`. An absent value is "-". */
int print_table(const struct column *columns, const json_t *rows, struct err *e);
/* Appends what print_table would print. */
int format_table(struct buf *out, const struct column *columns, const json_t *rows, struct err *e);
/* Prints a line for each value that `record` has. */
int print_fields(const struct column *columns, const json_t *record, struct err *e);

/* Prints JSON if the call has --json; else a table for an array, and fields for an object. */
int print_result(const struct call *call, const struct column *columns, const json_t *value,
                 struct err *e);

/* Prints one escaped line. NULL prints as "-". */
int print_line(const char *text, struct err *e);
/* Prints text that may have many lines, and escapes what could steer a terminal. */
int print_text(const struct buf *text, struct err *e);

/* Appends one escaped value, or nothing if the row has none. */
void format_cell(struct buf *out, const struct column *column, const json_t *row);

/* These print an escaped message on standard error. A notice does not mean a failure. */
void print_error(const struct err *e);
void print_notice(const char *format, ...) PRINTF(1, 2);
