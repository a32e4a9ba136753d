/*
 * file_records.h: decodes what the built-ins of file_wire.h say about files.
 *
 * Trust: all of it is a claim, for the same tenant alone. Clients join a listing's paths to their
 *        own directories, so each path is built here, from the one that was asked for and from
 *        names that hold no '/' or NUL and are not "." or "..".
 */
#pragma once

#include <limits.h>

#include "guest/file_wire.h"
#include "guest/hearsay.h"

/* It starts as zeros. */
struct file_entry {
    enum file_record kind;
    enum file_change change;
    char path[PATH_MAX]; /* absolute and clean */
    size_t name_at;      /* its last name, or for a change all that follows the directory */
    bool has_details, is_link;
    uint32_t mode, uid, gid;
    int64_t size, accessed_at, modified_at, changed_at;
    json_t *owner, *group, *target, *attributes;
};

void file_entry_clear(struct file_entry *entry);
#define AUTO_FILE_ENTRY AUTO(file_entry_clear)

/* Fill in the first three members, and zero the rest. */
struct file_decoder {
    char path[PATH_MAX];       /* as it was asked for, and then that of the latest entry */
    enum file_record expected; /* besides the home, and marks between changes */
    unsigned most_depth;
    bool has_home;
    unsigned depth;
};

/*
 * Decodes the record that `bytes` start with. Returns its size, 0 if it is not whole yet, or a
 * refusal whose text holds nothing that the guest chose.
 */
ssize_t file_record_decode(struct file_decoder *decoder, const void *bytes, size_t length,
                           struct file_entry *out, struct err *e);
