/*
 * dockerfile.h: a Dockerfile's text as a list of instructions, whose words are not expanded yet.
 *
 * Trust: the text is a tenant's. What no build could honour is refused here, by name and line,
 *        before anything runs.
 */
#pragma once

#include "base/json.h"

#define DOCKERFILE_MAX_BYTES (1u << 20)
#define DOCKERFILE_MAX_INSTRUCTIONS 2048
#define DOCKERFILE_MAX_STAGES 128
#define INSTRUCTION_MAX_PARTS 64 /* flags, and again here-documents */

/* clang-format off */
#define KEYWORDS(X) \
    X(ADD) X(ARG) X(CMD) X(COPY) X(ENTRYPOINT) X(ENV) X(EXPOSE) X(FROM) X(HEALTHCHECK) X(LABEL) \
    X(MAINTAINER) X(ONBUILD) X(RUN) X(SHELL) X(STOPSIGNAL) X(USER) X(VOLUME) X(WORKDIR)
/* clang-format on */

#define KEYWORD_ID(name) KEYWORD_##name,
enum keyword { KEYWORDS(KEYWORD_ID) KEYWORD_COUNT };
extern const char *const keyword_names[KEYWORD_COUNT];

struct instruction {
    enum keyword keyword;
    unsigned line;
    char *text;       /* all of it, with its continued lines joined */
    const char *rest; /* the part of `text` after the keyword and the flags */
    json_t *flags;    /* a list of [name, value], without the dashes; the value may be "" */
    json_t *list;     /* the strings of the JSON form, or NULL */
    /*
     * A list of {"name", "body", "expands", "source"}; the last is its lines as they were written.
     */
    json_t *documents;
};

struct dockerfile {
    char escape;
    struct instruction *instructions;
    size_t count;
};

/* Parses a whole Dockerfile. Call dockerfile_free after a failure too. */
int dockerfile_parse(const char *text, struct dockerfile *out, struct err *e);
/* Parses what followed an ONBUILD, which is one instruction. */
int dockerfile_parse_trigger(const char *text, struct dockerfile *out, struct err *e);
void dockerfile_free(struct dockerfile *dockerfile);

/* Returns the strings of a JSON form, or NULL. Text such as `[ -f x ]` is a shell's. */
json_t *dockerfile_read_list(const char *text);
/* Returns the value of the last such flag, or NULL. */
const char *instruction_flag(const struct instruction *instruction, const char *name);
/* Returns whether a word of an instruction begins a here-document. */
bool word_begins_document(const char *word);
/* Returns the list of the JSON form, or else the words of `rest`. NULL for want of memory. */
json_t *instruction_words(const struct instruction *instruction, char escape);

#define err_in_instruction(e, instruction)                                                         \
    err_wrap(e, "line %u: %s", (instruction)->line, keyword_names[(instruction)->keyword])
