/*
 * err.h: errors that gain context on their way up.
 *
 * A function returns 0 or a negative errno. The call that fails says what failed, its callers
 * add why it was tried, and only the top logs or prints. Reporting never allocates.
 *
 * Trust: an error's text may name host paths, so it is for the operator. A refusal is the
 *        exception: it is written for the tenant, and carries a stable `reason` for programs.
 */
#pragma once

#include <errno.h>

#include "base/refusal.h"

#define PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

struct err {
    int code;
    enum refusal reason;
    char text[768];
};

void err_describe(struct err *e, int code, enum refusal reason, const char *format, ...)
    PRINTF(4, 5);
void err_describe_errno(struct err *e, const char *format, ...) PRINTF(2, 3);
void err_prefix(struct err *e, const char *format, ...) PRINTF(2, 3);

/* It is inline, so that compilers and analysers can see that a failure is never reported as 0. */
static inline int err_code(const struct err *e)
{
    return e->code < 0 ? e->code : -EIO;
}

/* Each of these fills in `e` and evaluates to its negative code. */
#define err_set(e, code, ...) (err_describe(e, code, NOT_REFUSED, __VA_ARGS__), err_code(e))
#define err_refuse(e, code, reason, ...) (err_describe(e, code, reason, __VA_ARGS__), err_code(e))
#define err_no_memory(e) err_set(e, -ENOMEM, "out of memory")
/* Takes the code from errno and appends its description. */
#define err_sys(e, ...) (err_describe_errno(e, __VA_ARGS__), err_code(e))
/* Puts "context: " before the text; the code and the reason stay. */
#define err_wrap(e, ...) (err_prefix(e, __VA_ARGS__), err_code(e))
