/* s3.h: the S3 backend's state, and the operations that its files share. Private to src/store. */
#pragma once

#include "store/s3_client.h"

struct s3_store {
    struct store base;
    struct s3_config config;
    struct s3_client *client;
    int spool_fd; /* the directory in which parts wait for their upload */
    struct cache *cache;
    struct store_relay *relay;
};

static inline struct s3_store *s3_of(struct store *store)
{
    return (struct s3_store *)store;
}

int s3_create(struct store *store, const char *key, struct store_writer **out, struct err *e);
int s3_write(struct store_writer *writer, const void *bytes, size_t length, struct err *e);
int s3_commit(struct store_writer *writer, struct err *e);
void s3_close_writer(struct store_writer *writer);
int s3_abort_upload(struct s3_store *s3, const char *key, const char *upload_id, struct err *e);

int s3_list(struct store *store, const char *prefix, store_visitor *visit, void *context,
            struct err *e);
int s3_clear_drafts(struct store *store, const char *prefix, struct err *e);
