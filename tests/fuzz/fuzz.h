/*
 * fuzz.h: one libFuzzer program holds every target, and $FUZZ_TARGET picks one.
 *
 * A target gives bytes to a parser, and EXPECTs what must hold of anything that it accepts. Seeds
 * are made at each start, by the product's own encoder where there is one, and each must be
 * accepted. So a change of format cannot leave a target knocking at the first check.
 */
#pragma once

#include <string.h>

#include "base/json.h"
#include "base/reader.h"
#include "base/text.h"
#include "snapshot/keyring.h"

struct fuzz_target {
    const char *name;
    /* Returns whether the parser accepted the input. */
    bool (*parse)(const uint8_t *bytes, size_t length);
    void (*make_seeds)(void);
    struct fuzz_target *next;
};

void fuzz_register(struct fuzz_target *target);

/* Registers parse_NAME and seed_NAME. */
#define FUZZ_TARGET(name)                                                                          \
    __attribute__((constructor)) static void register_##name(void)                                 \
    {                                                                                              \
        static struct fuzz_target target = {#name, parse_##name, seed_##name, NULL};               \
        fuzz_register(&target);                                                                    \
    }

_Noreturn void fuzz_fail(const char *file, int line, const char *expected);
#define EXPECT(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))

void fuzz_seed(const void *bytes, size_t length);
/* Empties the buffer, for the next seed. */
void fuzz_seed_from(struct buf *bytes);
#define SEED(literal) fuzz_seed(literal, sizeof(literal) - 1)

/* Where errors go that nobody reads. */
extern struct err fuzz_error;

/* The bytes up to the first NUL, with nothing after it that could hide an overrun. Free it. */
char *fuzz_text(const uint8_t *bytes, size_t length);
/* A descriptor for a file in memory that holds the bytes. */
int fuzz_file(const void *bytes, size_t length);
/* New for each process, so an input that holds a signature cannot be replayed in another. */
struct keyring *fuzz_keyring(void);

bool same_bytes(const struct buf *a, const void *bytes, size_t length);

#define SAMPLE_HEX "0123456789abcdef0123456789abcdef"
#define SAMPLE_ID(prefix) prefix "_" SAMPLE_HEX
