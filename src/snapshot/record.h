/*
 * record.h: what the host signs about a snapshot or an image.
 *
 * Trust:  every field is the host's own. The envelope is an in-toto statement under DSSE.
 * Errors: -EBADMSG for an envelope that is malformed, unsigned by us, or about something else.
 */
#pragma once

#include "snapshot/keyring.h"
#include "store/store.h"

#define DIGEST_NAME "fsverity-sha256"
#define CHECKSUM_SIZE (sizeof DIGEST_NAME ":" + 64)
#define STORAGE_URL_SIZE 128
#define ENVELOPE_LIMIT 16384

/* The machine that a snapshot's memory fits. Each value is the host's own description. */
struct machine_record {
    char vmm[64], cpu[64];
    int64_t channel_version, vcpus, memory_mb;
    bool network, no_sudo;
};

/* A memory volume is the machine's RAM, and then this much for its devices and its commands. */
#define MEMORY_STATE_BYTES (UINT64_C(32) << 20)

struct memory_record {
    struct tree_root root; /* its size is 0 in a snapshot of the disk alone */
    struct machine_record machine;
};

/* An image is a snapshot with no parent, whose `owner`, `id` and `image` are all the image's id. */
struct snapshot_record {
    char owner[ID_SIZE];
    char id[ID_SIZE];
    char parent[ID_SIZE];     /* empty if it was made straight from the image */
    char sandbox_id[ID_SIZE]; /* for a drive's state, this and the name are the drive's */
    char sandbox_name[NAME_SIZE];
    char session[ID_SIZE];
    char image[ID_SIZE];
    char image_checksum[CHECKSUM_SIZE];
    struct tree_root root;
    enum writer writer;
    bool frozen; /* the host itself froze the filesystem; otherwise it is crash-consistent */
    int64_t created_at;
    struct memory_record memory;
};

static inline bool record_has_memory(const struct snapshot_record *record)
{
    return record->memory.root.disk_size > 0;
}

static inline bool record_is_of_drive(const struct snapshot_record *record)
{
    return id_is_valid(record->sandbox_id, ID_DRIVE);
}

/* "host-kernel" or "guest-kernel". */
const char *writer_name(enum writer writer);

/* "fsverity-sha256:<hex>": the fs-verity digest of the raw volume. Returns `out`. */
const char *record_checksum(char out[static CHECKSUM_SIZE], const struct tree_root *root);
const char *record_storage_url(char out[static STORAGE_URL_SIZE], const char *project,
                               const char *snapshot);

/* This is the only parser of storage URLs. For an image, `owner` and `id` are both its id. */
bool record_parse_storage_url(const char *url, char owner[static ID_SIZE], char id[static ID_SIZE]);

/* Appends the signed envelope. */
int record_sign(struct keyring *keyring, const struct snapshot_record *record, struct buf *envelope,
                struct err *e);
/* Checks the signature, and that the signed owner and id are the ones asked for. */
int record_open(struct keyring *keyring, const char *envelope, const char *owner, const char *id,
                struct snapshot_record *out, struct err *e);
