/*
 * seed.h: the choices of the test programs that lie by a seed.
 *
 * A seed is written "seed-N-S". N decides every choice. S is the number of seconds after which a
 * silence ends in death, or 0 if it never ends. A choice depends only on N and on the place at
 * which it is made, so a replay tells the same lie at the same place whatever the timing.
 */
#pragma once

#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/text.h"

/* Well-formed values of the kinds that the host mints. The tests look for them afterwards. */
#define OFFERED_ID "snap_feedfeedfeedfeedfeedfeedfeedfeed"
#define OFFERED_TEXT OFFERED_ID " 7654321987"

struct seed {
    bool is_set;
    uint64_t number;
    unsigned silence_seconds, variant;
};

static inline struct seed seed_parse(const char *text)
{
    char *end;
    const char *digits = text_after(text, "seed-");
    if (!digits)
        return (struct seed){0};
    struct seed seed = {.is_set = true, .number = strtoull(digits, &end, 10)};
    seed.silence_seconds = *end == '-' ? (unsigned)strtoul(end + 1, &end, 10) : 0;
    seed.variant = (unsigned)strtoul(end, NULL, 10);
    return seed;
}

static inline struct seed seed_read(int dir_fd, const char *path)
{
    char text[64] = "";
    int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return (struct seed){0};
    ssize_t length = read(fd, text, sizeof text - 1);
    close(fd);
    return seed_parse(length > 0 ? text : "");
}

/* Returns a well-mixed number that depends on both. */
static inline uint64_t seed_mix(uint64_t state, uint64_t value)
{
    uint64_t mixed = (state ^ value) + UINT64_C(0x9e3779b97f4a7c15) * (state | 1);
    for (int round = 0; round < 3; round++)
        mixed = (mixed ^ mixed >> 29) * UINT64_C(0xbf58476d1ce4e5b9);
    return mixed ^ mixed >> 32;
}

static inline uint64_t seed_mix_text(uint64_t state, const char *text)
{
    for (; *text; text++)
        state = seed_mix(state, (unsigned char)*text);
    return state;
}

/* Returns a number below `count`, and moves the state on. */
static inline unsigned seed_draw(uint64_t *state, size_t count)
{
    *state = seed_mix(*state, count);
    return (unsigned)(*state % count);
}

static inline _Noreturn void seed_fall_silent(const struct seed *seed)
{
    do
        sleep(seed->silence_seconds ? seed->silence_seconds : 3600);
    while (!seed->silence_seconds);
    _exit(EXIT_FAILURE);
}
