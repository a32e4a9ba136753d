/*
 * volume_call.h: one of the drive built-ins of guest/file_wire.h, run for a request on a volume.
 *
 * Trust: entries and contents are claims of whichever guest has the drive.
 */
#pragma once

#include "api/e2b/files.h"
#include "sandbox/drive_access.h"

#define NOT_GIVEN (-1)

/* What a request may ask of the file that it makes or changes. */
struct volume_options {
    int64_t uid, gid, mode; /* or NOT_GIVEN */
    const char *force;      /* "true", "false" or NULL */
};

struct volume_call {
    struct e2b_file_call file; /* it borrows the access's session */
    struct drive_access access;
};

/* The drive that the request's token is for, which authentication has kept. */
const struct drive_row *volume_of(const struct request *request);
placement volume_host;

/* Starts the built-in on the query's `path`. `options` may be NULL. Free it after a failure too. */
int volume_call_start(struct request *request, struct file_spec spec,
                      const struct volume_options *options, struct volume_call **out,
                      struct err *e);
/* Waits for the built-in's end, has any change saved, and releases the drive. */
int volume_call_finish(struct volume_call *call, const struct request *request, bool has_entry,
                       struct err *e);
/*
 * Lets go of the drive. Call it before a reply ends, so that the client's next call finds it free.
 */
void volume_call_release(struct volume_call *call);
void volume_call_free(void *call);
DEFINE_DROP(struct volume_call *, volume_call_free)
#define AUTO_VOLUME_CALL AUTO(volume_call_free_drop)

/* Returns NULL if memory ran out. */
json_t *volume_entry_json(const struct file_entry *entry);
