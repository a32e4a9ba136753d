/*
 * step.h: one change to a disk, made in a sandbox of its own and kept as a snapshot.
 *
 * Trust: a step's key is the digest of its parent's checksum and its description, which hold only
 *        the request's text and digests that the host made. The guest's word that the step has
 *        succeeded admits its snapshot to the cache, and only its own project finds it there.
 */
#pragma once

#include "build/step_lock.h"
#include "sandbox/exclusive.h"

#define STEP_KEY_SIZE sizeof(((struct snapshot_row *)NULL)->build_key)

struct step {
    json_t *description;  /* all that the result depends on, apart from the parent */
    const json_t *config; /* the "env", "user" and "workdir" of its commands; may be NULL */
    bool uses_network;
    struct mount_list drives;
    void *state;
    /*
     * These run only if the step is not cached, and may be NULL. The first has no sandbox yet, and
     * runs again while one of the drives is busy.
     */
    int (*prepare)(struct build *build, struct step *step, struct err *e);
    int (*act)(struct build *build, struct step *step, struct guest *guest, struct err *e);
};

static inline void step_free(struct step *step)
{
    json_decref(TAKE(step->description));
}

/* Moves `disk` on to the step's result, from the cache if that has it. */
int step_take(struct build *build, struct step *step, struct build_disk *disk, struct err *e);

/* These are the parts of step_take, for a pull, which caches its steps together. */
int step_key(const struct build *build, const struct step *step, const struct build_disk *parent,
             char out[static STEP_KEY_SIZE], struct err *e);
/* Returns 1 if it has moved `disk` on. Otherwise it returns 0, and holds the lock on the key. */
int step_find_or_lock(struct build *build, const char *key, struct build_disk *disk,
                      struct step_lock *lock, struct err *e);
int step_execute(struct build *build, struct step *step, struct build_disk *disk, struct err *e);

/* Call exclusive_close even after a failure. */
int step_open_sandbox(struct build *build, const struct step *step, const struct build_disk *disk,
                      struct exclusive_sandbox *out, struct err *e);
