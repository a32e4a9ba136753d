/* s3_fixture.h: an S3 store for one test, on s3_server.py or on a real server. */
#pragma once

#include "base/process.h"
#include "scratch.h"
#include "store/store.h"

struct s3_fixture {
    struct scratch *scratch;
    struct process server;
    char endpoint[64];
    struct store *store;
};

/* On s3_server.py, in path style. */
int s3_setup(void **state);
/* On the bucket whose s3:// URL is in FIRSTHAND_TEST_S3, or else as s3_setup. */
int s3_setup_anywhere(void **state);
int s3_teardown(void **state);

/* Replaces the server with an empty one that speaks "path" or "virtual" style. */
void s3_start_server(struct s3_fixture *fixture, const char *style);
/* Replaces the store. `location` is the URL without "s3://" and without an endpoint. */
int s3_reopen(struct s3_fixture *fixture, const char *location, uint64_t cache_bytes,
              struct err *e);

/* Replaces the server's orders, and empties its log. */
void s3_order(const struct s3_fixture *fixture, const char *orders);
/* How many lines of its log, such as "get 206 bytes=0-9", start with `start`. */
int s3_count(const struct s3_fixture *fixture, const char *start);

/* The other end of a new share. */
struct store *s3_adopt(const struct s3_fixture *fixture, const char *prefix, bool writable);
/* Stores `length` random bytes and returns them, for the caller to free. */
char *s3_put_random(struct store *store, const char *key, size_t length);
