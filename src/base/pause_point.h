/*
 * pause_point.h: named moments at which a test can hold a thread, to force an interleaving.
 *
 * They compile to nothing in the programs that are installed. The files that have one are compiled
 * again for firsthand-hooked, into which the tests preload a library that defines the hook.
 */
#pragma once

#ifdef FIRSTHAND_TEST_HOOKS
__attribute__((weak)) void firsthand_pause_hook(const char *name);
#define pause_point(name) (firsthand_pause_hook ? firsthand_pause_hook(name) : (void)0)
#else
#define pause_point(name) ((void)0)
#endif
