/* The receiving half of a clean run's copy, by itself, so that a test can play the reader. */
#include <stdio.h>
#include <unistd.h>

#include "agent/place.h"

int __wrap_main(int count, char **words);

int __wrap_main(int count, char **words)
{
    struct err e = {.text = "usage: place-archive TARGET <ARCHIVE"};
    const struct user owner = {.uid = geteuid(), .gid = getegid()};
    if (count == 2 && place_archive(STDIN_FILENO, words[1], &owner, &e) == 0)
        return 0;
    fprintf(stderr, "%s\n", e.text);
    return 1;
}
