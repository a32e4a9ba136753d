/*
 * run_mounts.h: the --mount flags of a RUN.
 *
 * A cache is one of the project's drives. The other kinds are put in place by the agent, and taken
 * away before the snapshot. Neither a cache's content nor a secret's value is part of a step's key.
 */
#pragma once

#include "build/sources.h"
#include "build/step.h"

enum mount_type { MOUNT_BIND, MOUNT_CACHE, MOUNT_SECRET, MOUNT_TMPFS };

struct run_mount {
    enum mount_type type;
    json_t *options;       /* strings, under the usual one of each option's names */
    char target[PATH_MAX]; /* empty for a secret that is only a variable */
    struct sources sources;
    char mounted_at[MOUNT_PATH_SIZE]; /* a cache's drive; empty if the step does without */
};

static inline const char *mount_option(const struct run_mount *mount, const char *name,
                                       const char *otherwise)
{
    const char *value = json_text(mount->options, name);
    return value ? value : otherwise;
}

struct run_mounts {
    struct run_mount *all;
    size_t count;
};

/* Appends each mount's part of the step's description to the list `described`. */
int run_mounts_read(struct run_mounts *mounts, struct stage *stage,
                    const struct instruction *instruction, json_t *described, struct err *e);
void run_mounts_free(struct run_mounts *mounts);

/* Sets them up in the guest, and adds to `env` the secrets that are variables. */
int run_mounts_place(const struct run_mounts *mounts, struct build *build, struct guest *guest,
                     json_t *env, struct err *e);

/* Puts a file in the guest's memory for the length of the step. */
int run_place_file(struct build *build, struct guest *guest, const char *target, const char *owner,
                   const char *mode, const struct buf *content, struct err *e);
