/*
 * hearsay.h: bytes that a guest sent.
 *
 * The type is opaque, so passing it as a path, a number or an SQL string is a type error, and
 * there is no way to check it into a trusted value. It has three exits: the tenant's claims log,
 * the tenant's own response, and an escaped log line.
 *
 * Threads: not shared.
 */
#pragma once

#ifdef FIRSTHAND_PLATFORM_STATE
#error "what a guest says must not reach platform state: this layer may not include hearsay.h"
#endif

#include "base/buf.h"
#include "base/reader.h"

/* A queue: bytes join at the back and leave from the front. */
struct hearsay;

/* NULL if memory ran out. */
struct hearsay *hearsay_new(void);
void hearsay_free(struct hearsay *said);
DEFINE_DROP(struct hearsay *, hearsay_free)
#define AUTO_HEARSAY AUTO(hearsay_free_drop)

/* The one way in. This and hearsay_move are false if memory ran out. */
bool hearsay_hear(struct hearsay *said, struct reader *from, size_t length);
/* Moves up to `most` bytes. */
bool hearsay_move(struct hearsay *to, struct hearsay *from, size_t most);
void hearsay_forget(struct hearsay *said);
/* As the host counted. */
size_t hearsay_length(const struct hearsay *said);

/* Exit 1: writes `length` bytes of it into a claims log. Returns 0 or a negative errno. */
int hearsay_to_claims(const struct hearsay *said, size_t length, int log_fd, uint64_t offset);

/* Exit 2: moves up to `size` bytes into the response to its own tenant. Returns their count. */
size_t hearsay_to_tenant(struct hearsay *said, void *response, size_t size);
/* The same, as the escaped text of a refusal. `code` is the host's choice. */
int hearsay_to_refusal(const struct hearsay *said, int code, const char *reason, struct err *e);

/* Exit 3: escaped and cut to fit. Returns `out`. */
#define HEARSAY_LOG_SIZE 128
const char *hearsay_for_log(const struct hearsay *said, char out[static HEARSAY_LOG_SIZE]);
