/*
 * multipart.h: a multipart/form-data body (RFC 7578), in pieces of any size and in fixed memory.
 *
 * Trust: the bytes may be anything. Whatever is malformed is a refusal.
 */
#pragma once

#include "base/buf.h"

enum { MULTIPART_MAX_BOUNDARY = 70, MULTIPART_MAX_HEAD = 16 << 10 };

struct multipart_sink {
    void *state;
    /* `filename` is NULL if the part has none. */
    int (*begin)(void *state, const char *name, const char *filename, struct err *e);
    int (*write)(void *state, const void *bytes, size_t length, struct err *e);
    int (*end)(void *state, struct err *e);
};

struct multipart {
    struct multipart_sink sink;
    char delimiter[sizeof "\r\n--" + MULTIPART_MAX_BOUNDARY];
    enum { IN_PREAMBLE, AFTER_DELIMITER, IN_PART, IN_EPILOGUE } place;
    struct buf pending;
};

/* `content_type` is the request's header. Call multipart_free after a failure too. */
int multipart_open(struct multipart *parser, const char *content_type, struct multipart_sink sink,
                   struct err *e);
int multipart_add(struct multipart *parser, const void *bytes, size_t length, struct err *e);
/* Refuses a body that has not reached its closing delimiter. */
int multipart_finish(const struct multipart *parser, struct err *e);
void multipart_free(struct multipart *parser);
