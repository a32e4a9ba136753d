/*
 * pause_point.h: named moments at which a test can hold a thread, to force an interleaving.
 *
 * Nothing in Firsthand defines the hook. The tests preload a library that does.
 */
#pragma once

__attribute__((weak)) void firsthand_pause_hook(const char *name);

static inline void pause_point(const char *name)
{
    if (firsthand_pause_hook)
        firsthand_pause_hook(name);
}
