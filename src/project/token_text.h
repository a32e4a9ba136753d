/*
 * token_text.h: a token's claims, under a MAC, as the text that a client holds.
 *
 *   JWT     <header>.<claims>.<mac>     HS256; the Vercel SDK reads its project and team from it
 *   opaque  fh_<claims><mac>            for clients that would mistake a JWT for Vercel's own
 *   E2B     e2b_<claims><mac>           in lower-case hex, which some of E2B's clients insist on
 *   console fhl_ and fhc_, as opaque    a link to the console, and the token that it gives
 */
#pragma once

#include "base/hex.h"
#include "project/scope.h"
#include "snapshot/keyring.h"

#define TOKEN_TEXT_LIMIT 4096

enum token_shape { TOKEN_JWT, TOKEN_OPAQUE, TOKEN_E2B, TOKEN_CONSOLE_LINK, TOKEN_CONSOLE };

struct token_claims {
    char id[ID_SIZE], project[ID_SIZE], team[ID_SIZE];
    bool read_only;
    int64_t expires_at; /* 0: never */
    struct scope scope;
    /* Only the console's have these; see sign_ins.h. Their `id` is that of the link's maker. */
    char sign_in[ID_SIZE];
    int64_t link_expires_at;
    char admin_mark[HEX_SIZE(HASH_BYTES)]; /* a MAC of the admin token, in place of a project */
};

/* It goes by the spelling alone, and checks nothing. */
bool token_has_shape(const char *text, enum token_shape shape);

int token_encode(struct keyring *keyring, const struct token_claims *claims, enum token_shape shape,
                 struct buf *out, struct err *e);
/* Checks the MAC before it parses anything. Refuses with -EACCES. */
int token_decode(struct keyring *keyring, const char *text, struct token_claims *out,
                 struct err *e);
