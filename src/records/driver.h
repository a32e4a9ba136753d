/* driver.h: what db.c needs from a database. A connection has one user at a time. */
#pragma once

#include "records/db.h"

#define DB_POOL_LIMIT 64

struct db_connection;

struct db_driver {
    int (*connect)(const char *url, int dir_fd, struct db_connection **out, struct err *e);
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
    size_t max_connections; /* at most DB_POOL_LIMIT */
    bool shared;
};

extern const struct db_driver sqlite_driver, postgres_driver;
