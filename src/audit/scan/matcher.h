/*
 * matcher.h: finds any of many tokens in one pass, in plain text or under a common encoding.
 *
 * The text is never decoded in bulk. Each token is encoded every way beforehand, and the last eight
 * characters of each spelling go into a hashed bitmap. Scanning costs one probe a byte, however
 * many tokens there are. Only after a hit are the bytes around it decoded and compared.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/err.h"
#include "base/scope.h"

/* A match, with the neighbours that decide it, lies within this distance of its position. */
#define MATCHER_CONTEXT 128

enum token_encoding { ENCODING_PLAIN, ENCODING_HEX, ENCODING_PERCENT, ENCODING_BASE64 };

struct match {
    size_t owner;
    enum token_encoding encoding;
    bool is_raw;   /* a hex token, stored as the bytes that it spells */
    bool is_short; /* a number so short that the host may have had it anyway */
};

struct matcher;
typedef void match_visitor(void *context, const struct match *match);

struct matcher *matcher_new(void);
/* `token` has at least four characters. `owner` comes back with its matches. */
int matcher_add(struct matcher *matcher, const char *token, size_t owner, struct err *e);
/* Call it once, after the last token and before the first scan. */
int matcher_prepare(struct matcher *matcher, struct err *e);
void matcher_free(struct matcher *matcher);

/* Reports matches whose position is in [from, to); the rest of the text is their context. */
void matcher_scan(const struct matcher *matcher, const void *text, size_t length, size_t from,
                  size_t to, match_visitor *visit, void *context);
