/*
 * prefetch_lists.h: what earlier starts have read first, so that a disk server can fetch it from a
 * remote store all at once.
 *
 * A list belongs to one project. It is for the snapshots of one sandbox or drive, or for their
 * memory, or for a base image.
 *
 * Trust:   a guest chooses its list. That is at most MAX_FIRST_BLOCKS numbers, which only that
 *          project's servers are given.
 * Threads: safe to share.
 */
#pragma once

#include "catalog/source.h"

int prefetch_lists_open(struct service *service, struct err *e);
int prefetch_lists_start(struct service *service, struct err *e);
void prefetch_lists_close(struct service *service);

/*
 * Returns the descriptor of a struct first_blocks for a server that is about to start, and goes on
 * to record its list. Returns -1 with a local store, and after a failure, since it is only a hint.
 */
int prefetch_list_share(struct service *service, const struct source *source, bool is_memory);
