/* scratch.h: a temporary directory for one test, and assertions that show an error's text. */
#pragma once

#include <limits.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/err.h"

struct scratch {
    char path[PATH_MAX];
    int fd;
};

int scratch_setup(void **state);
int scratch_teardown(void **state);
#define scratch_test(test) cmocka_unit_test_setup_teardown(test, scratch_setup, scratch_teardown)

/* Makes the directory if need be, and returns a new descriptor for it. */
int scratch_folder(const struct scratch *scratch, const char *path);
/* Runs a shell script in the directory and returns its exit status. */
int scratch_shell(const struct scratch *scratch, const char *script);

/* `call` reports into a `struct err e` that these declare. */
#define assert_succeeds(call)                                                                      \
    do {                                                                                           \
        struct err e = {0};                                                                        \
        if ((call) < 0)                                                                            \
            fail_msg("%s: %s", #call, e.text);                                                     \
    } while (0)

#define assert_fails_with(call, code, words)                                                       \
    do {                                                                                           \
        struct err e = {0};                                                                        \
        int result_ = (call);                                                                      \
        if (result_ != (code) || !strstr(e.text, words))                                           \
            fail_msg("%s gave %d: %s", #call, result_, e.text);                                    \
    } while (0)
