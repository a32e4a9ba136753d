/*
 * signed_url.h: URLs for one file, which a client has signed with its sandbox's token.
 *
 * The signature is "v1_" and the unpadded base64 of the SHA-256 of
 * "path:operation:username:token", with ":expiration" after it if the URL has one.
 */
#pragma once

#include "api/route.h"

#define SIGNATURE_DIGEST_BYTES 32

/* Returns false unless the text is a signature in its one spelling. */
bool signature_parse(const char *text, uint8_t out[static SIGNATURE_DIGEST_BYTES]);

/* Checks that the request's URL was signed for this sandbox, and has not expired. */
int signed_url_check(const struct request *request, const struct sandbox_row *sandbox,
                     struct err *e);
/*
 * For a URL that names no sandbox: tries each one that runs. Anyone can cause this work, so its
 * rate is limited. It does not look at the expiration.
 */
int signed_url_search(const struct request *request, char sandbox_id[static ID_SIZE],
                      struct err *e);
