/*
 * page_copier.h: copies a VM's memory into a volume. struct memory_copy in disk.h says how.
 *
 * A VM's memory is a private copy of a file, or of zeros. The host's page tables show which pages
 * have become the VM's own, and only those have to be read while it is paused. Or else the VMM
 * dumps those pages itself, and the holes in its dump show which they are.
 *
 * Trust: the bytes are the guest's, and are never interpreted. The guest is not asked what changed.
 */
#pragma once

#include "disk/protocol.h"

/* It starts as zeros, and serves one copy. */
struct page_copier {
    uint8_t *written; /* a bit for each page */
    /*
     * Writing to the volume is slower than reading, so what fits here waits until the VM goes on.
     */
    struct buf waiting_runs, waiting_bytes;
};

int page_copier_copy_written(struct page_copier *copier, struct volume *volume,
                             const struct disk_request *request, const struct message_fds *fds,
                             struct err *e);
int page_copier_copy_rest(struct page_copier *copier, struct volume *volume,
                          const struct disk_request *request, const struct message_fds *fds,
                          struct err *e);
