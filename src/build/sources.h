/*
 * sources.h: where the files of a COPY, an ADD or a bind mount come from, and their way to a guest.
 *
 * Trust: the host hashes what comes from the context, a here-document or a URL. What comes from
 *        another disk is named by that disk's checksum and the patterns, and passes through unread.
 */
#pragma once

#include "build/selection.h"
#include "build/stage.h"

/* A file that is not in the context. */
struct own_file {
    struct context_entry entry;
    char name[NAME_MAX + 1];
    char *pending_url; /* its digest is declared, so it is fetched only if the step is not cached */
};

/* It starts as zeros. */
struct sources {
    struct selection selection;
    struct own_file *own_files[INSTRUCTION_MAX_PARTS];
    size_t own_count;
    struct build_disk disk;
    json_t *patterns; /* set if the files are on that disk */
};

void sources_free(struct sources *sources);

/* Makes the patterns refer to a stage or an image. `name` may be NULL or "", for the context. */
int sources_choose_disk(struct sources *sources, struct stage *stage, const char *name,
                        struct err *e);
int sources_add_pattern(struct sources *sources, struct stage *stage, const char *pattern,
                        struct err *e);
int sources_add_document(struct sources *sources, struct stage *stage, const json_t *document,
                         struct err *e);
/* `checksum` is such as "sha256:...", or "". */
int sources_add_url(struct sources *sources, struct stage *stage, const char *url,
                    const char *checksum, struct err *e);

/* Gives their part of a step's description. */
int sources_describe(const struct sources *sources, json_t **out, struct err *e);
int sources_fetch_pending(struct sources *sources, struct build *build, struct err *e);

/* The arguments of the built-in "extract". */
struct placing {
    const char *kind, *destination, *owner, *mode;
    bool unpacks_archives; /* those from the context, as ADD does */
};

int sources_place(const struct sources *sources, struct build *build, struct guest *guest,
                  const struct placing *placing, struct err *e);
