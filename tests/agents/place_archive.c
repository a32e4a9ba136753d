/* The receiving half of a clean run's copy, by itself, so that a test can play the reader. */
#include <stdio.h>
#include <unistd.h>

#include "agent/place.h"

int __wrap_main(int count, char **words);

int __wrap_main(int count, char **words)
{
    struct err e = {.text = "usage: place-archive TARGET [EXCLUDED...] <ARCHIVE"};
    const struct account owner = {.uid = geteuid(), .gid = getegid()};
    if (count >= 2 &&
        place_archive(STDIN_FILENO, words[1], &owner,
                      &(struct exclusions){words[1], (const char *const *)words + 2}, &e) == 0)
        return 0;
    fprintf(stderr, "%s\n", e.text);
    return 1;
}
