/*
 * hearsay_bytes.h: the plain bytes of hearsay, for the code that implements its exits.
 *
 * Only src/guest may use this, since that folder can reach neither the database nor a key. A test
 * of the built objects refuses any other folder that links to these functions.
 */
#pragma once

#include "guest/hearsay.h"

/* Returns hearsay_length bytes, which are valid until `said` changes. */
const char *hearsay_bytes(const struct hearsay *said);
/* Moves up to `size` bytes into `out`. Returns their count. */
size_t hearsay_take(struct hearsay *said, void *out, size_t size);

/* Drops up to `size` bytes from the front. */
void hearsay_skip(struct hearsay *said, size_t size);

/* Escapes and truncates the bytes for the daemon's log. Returns `out`. */
#define HEARSAY_LOG_SIZE 128
const char *hearsay_for_log(const struct hearsay *said, char out[static HEARSAY_LOG_SIZE]);
