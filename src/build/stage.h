/* stage.h: one FROM and what its instructions have made so far, and how they read their words. */
#pragma once

#include <limits.h>

#include "build/state.h"

struct stage {
    struct build *build;
    struct build_disk disk;
    json_t *config;    /* as image/config.h describes a project's own */
    json_t *variables; /* those of ARG and ENV, of which the later counts */
    bool has_own_cmd;
    size_t expanded; /* the bytes that the current instruction's words have come to */
    /* Gives the disk of an earlier stage or of an image, and builds or pulls it if need be. */
    int (*find_disk)(struct stage *stage, const char *name, struct build_disk *out, struct err *e);
};

/* Each kind of instruction has one of these. */
typedef int instruction_handler(struct stage *stage, const struct instruction *instruction,
                                struct err *e);

/* These give a JSON string, with the variables replaced. */
int stage_expand(struct stage *stage, const char *word, json_t **out, struct err *e);
int stage_expand_document(struct stage *stage, const char *body, json_t **out, struct err *e);
/* Gives the value of the instruction's flag in the same way, which is "" if it has none. */
int stage_expand_flag(struct stage *stage, const struct instruction *instruction, const char *name,
                      json_t **out, struct err *e);
/* Gives a list of all the instruction's words. */
int stage_expand_words(struct stage *stage, const struct instruction *instruction, json_t **out,
                       struct err *e);

const char *stage_workdir(const struct stage *stage);
/* Returns the program and the arguments that run `script` in the stage's shell, or NULL. */
json_t *stage_shell_command(const struct stage *stage, const char *script);
/* Refuses all but a mode of up to four octal digits, or "". */
int mode_check(const char *mode, struct err *e);
