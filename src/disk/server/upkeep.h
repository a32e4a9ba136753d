/*
 * upkeep.h: a disk server's background thread.
 *
 * While the disk is in use it stores blocks ahead of the next snapshot, at a low priority. Once the
 * disk is idle it gives memory back, and then sleeps until the next use.
 */
#pragma once

#include "disk/volume.h"

struct upkeep;

/* It runs until the process ends. */
int upkeep_start(struct volume *volume, bool store_ahead, struct upkeep **out, struct err *e);
/* Also calls `rest` whenever the disk has become idle. */
void upkeep_on_idle(struct upkeep *upkeep, void (*rest)(void *context), void *context);

void upkeep_note_use(struct upkeep *upkeep);
void upkeep_expect_cut(struct upkeep *upkeep, bool expected);
