/*
 * flusher.h: a disk server's background thread.
 *
 * While the disk is in use it stores blocks ahead of the next snapshot, at a low priority. Once the
 * disk is idle it gives memory back, and then sleeps until the next use.
 */
#pragma once

#include "disk/volume.h"

struct flusher;

/* The thread runs until the process ends. */
int flusher_start(struct volume *volume, bool store_ahead, struct flusher **out, struct err *e);
/* Has the flusher call `rest` whenever the disk has become idle. */
void flusher_on_idle(struct flusher *flusher, void (*rest)(void *context), void *context);

void flusher_note_use(struct flusher *flusher);
void flusher_expect_cut(struct flusher *flusher, bool expected);
