/*
 * reclaim.h: lets an idle VM's page cache go, so that the host gets that memory back.
 *
 * The guest's kernel reports free pages to the host by itself. But it frees cached files only when
 * it needs the room, so a VM that has once read or written much would hold all its memory for good.
 */
#pragma once

#include <stdint.h>

/* Call it in a VM only. */
void reclaim_set_up(void);
/* Call it before each wait. It may make `wake_at` earlier. */
void reclaim_tend(int64_t *wake_at);
