/*
 * confine.h: confines a disk server, before it has seen a key or a byte of a disk.
 *
 * Landlock leaves it its overlays, its project's packs and, to read, its image's. Seccomp leaves it
 * no way to make a socket, run a program, or signal or trace another process.
 */
#pragma once

#include "base/err.h"

/* Call it before any thread starts. On a kernel without Landlock it warns and goes on. */
int disk_confine(struct err *e);
