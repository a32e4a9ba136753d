/* driver.h: what db.c needs from a database. A connection has one user at a time. */
#pragma once

#include <stdatomic.h>

#include "records/db.h"

struct db_connection;

/* Where a pool's connections go. It outlives them. */
struct db_target {
    const char *url;
    int dir_fd;
    _Atomic int64_t connect_timeout; /* for each host in the URL */
    int64_t reply_timeout;
    /* A reserved connection is tried once, and the URL cannot lengthen its timeout. */
    bool reserved;
    /* Identifies the server that the newest connection of any pool has reached. */
    _Atomic int64_t *primary;
};

struct db_driver {
    int (*connect)(const struct db_target *target, struct db_connection **out, struct err *e);
    void (*disconnect)(struct db_connection *connection);
    /* As db_run. After -EAGAIN the connection is discarded. */
    int (*run)(struct db_connection *connection, const char *sql, const struct db_value *args,
               db_visitor *visit, void *context, struct err *e);
    /* Several statements, with no values and no rows. */
    int (*run_script)(struct db_connection *connection, const char *script, struct err *e);
    /* Whether an idle connection can still be used; checked without a round trip. */
    bool (*is_usable)(struct db_connection *connection);
    /* A script that opens a transaction and waits for every other writer to finish. */
    const char *begin;
    /* The same for one project's writers. It is a format for the id, and NULL unless `shared`. */
    const char *begin_for_project;
    size_t max_connections, kept_connections; /* the rest are closed when they have been idle */
    bool shared;
};

extern const struct db_driver sqlite_driver, postgres_driver;

/* The part of db_open that comes before the migrations. It does not connect yet. */
int db_create_pool(const char *url, int dir_fd, struct db **out, struct err *e);
