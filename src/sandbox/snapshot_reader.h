/*
 * snapshot_reader.h: a throw-away machine that reads one or two disks on a tenant's behalf.
 *
 * It never leaves the boot image, which holds only the agent, and it has no network. The disks are
 * mounted beside that image, with nothing on them executable. What mounting writes, such as a
 * replayed journal, goes to an overlay that is thrown away.
 *
 * Trust: a reader's kernel parses what the tenant wrote, so its answers are hearsay like any
 *        guest's. A disk that a guest kernel wrote is refused on a container host, as for a start.
 * Room:  a reader is no sandbox, and has a small allowance of its own. Otherwise a clean run would
 *        need two places, and a host full of runs would wait for itself.
 */
#pragma once

#include "catalog/source.h"
#include "guest/guest.h"

#define READERS_PER_HOST 32
#define READERS_PER_PROJECT 8

struct snapshot_reader;

int snapshot_readers_open(struct service *service, struct err *e);

/*
 * `second` may be NULL. Waits a while for the allowance, and then refuses with -EDQUOT. The
 * sources are not needed afterwards.
 */
int snapshot_reader_open(struct service *service, const struct source *first,
                         const struct source *second, struct snapshot_reader **out, struct err *e);
/* Close the streams to its guest first. */
void snapshot_reader_close(struct snapshot_reader *reader);
DEFINE_DROP(struct snapshot_reader *, snapshot_reader_close)

struct guest *snapshot_reader_guest(struct snapshot_reader *reader);

/* Whether the directory disks/<id> is in use. */
bool snapshot_reader_is_open(struct service *service, const char *id);
