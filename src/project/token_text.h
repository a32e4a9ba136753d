/*
 * token_text.h: a token's claims, under a MAC, as the text that a client holds.
 *
 *   JWT     <header>.<claims>.<mac>     HS256; the Vercel SDK reads its project and team from it
 *   opaque  fh_<claims><mac>            for clients that would mistake a JWT for Vercel's own
 *   E2B     e2b_<claims><mac>           in lower-case hex, which some of E2B's clients insist on
 */
#pragma once

#include "project/scope.h"
#include "snapshot/keyring.h"

#define TOKEN_TEXT_LIMIT 4096

enum token_shape { TOKEN_JWT, TOKEN_OPAQUE, TOKEN_E2B };

struct token_claims {
    char id[ID_SIZE], project[ID_SIZE], team[ID_SIZE];
    bool read_only;
    int64_t expires_at; /* 0: never */
    struct scope scope;
};

int token_encode(struct keyring *keyring, const struct token_claims *claims, enum token_shape shape,
                 struct buf *out, struct err *e);
/* Checks the MAC before it parses anything. Refuses with -EACCES. */
int token_decode(struct keyring *keyring, const char *text, struct token_claims *out,
                 struct err *e);
