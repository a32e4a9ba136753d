/*
 * progress.h: a line on standard error that shows long work moving.
 *
 * It appears only at a terminal, only once the work has taken a moment, and is wiped at the end.
 * Elsewhere progress_start returns NULL, which every function here accepts.
 * Threads: it draws itself; progress_add may be called from any thread.
 */
#pragma once

#include <stdint.h>

#include "base/scope.h"

struct progress;

enum progress_unit {
    PROGRESS_TIME, /* nothing to count: only how long it has taken */
    PROGRESS_BYTES,
    PROGRESS_ITEMS,
};

/* With a `total` of 0 there is a count but no bar. */
struct progress *progress_start(const char *label, enum progress_unit unit, uint64_t total);
void progress_add(struct progress *progress, uint64_t amount);
/* The calling thread may print whole lines between progress_hide and progress_show. */
void progress_hide(struct progress *progress);
void progress_show(struct progress *progress);
/* Wipes the line. Call it before printing anything else. */
void progress_end(struct progress *progress);
DEFINE_DROP(struct progress *, progress_end)
#define AUTO_PROGRESS AUTO(progress_end_drop) __attribute__((unused))
