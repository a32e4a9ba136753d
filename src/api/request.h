/*
 * request.h: what a route declares, and how its handler reads a request and answers it.
 *
 * Each connection has a thread, so handlers, sinks and sources may block. A handler answers with
 * one reply_* call, or returns an error: a refusal reaches the client with its reason and text,
 * and anything else is logged and becomes a 500 that names only the request id.
 *
 *   refusal   -EINVAL  -EPERM        -EACCES  -ENOENT  -EEXIST  -ESTALE  -EFBIG  -EBUSY
 *   status    400      401           403      404      409      410      413     422
 *   refusal   -EDQUOT  -EAGAIN       -ETIMEDOUT        -ENOSYS  any other
 *   status    429      503           504               405      400
 */
#pragma once

#include <sys/types.h>

#include "base/json.h"

#define REQUEST_JSON_LIMIT (2u << 20)

struct service;
struct request;

enum access {
    ACCESS_WRITE,    /* a project's token that is not read-only */
    ACCESS_READ,     /* any of a project's tokens */
    ACCESS_PUBLIC,   /* anyone */
    ACCESS_OPERATOR, /* the socket in the data directory */
    ACCESS_ADMIN,    /* that socket, or the admin listener */
    ACCESS_MONITOR,  /* those two, or the metrics listener */
};

struct route {
    const char *method;
    /* Such as "/v2/sandboxes/sessions/{session}/cmd". A literal part wins over a parameter. */
    const char *pattern;
    int (*handle)(struct request *request, struct err *e);
    enum access access;
    /* The handler runs before the body has arrived, and calls request_receive. */
    bool streams_body;
    /* The verb of its entry in the project's activity log, or NULL. See request_set_object. */
    const char *activity;
    /* For a POST that takes no body. A GET or a DELETE never does, and what is sent is dropped. */
    bool ignores_body;
    /* For a GET that is cheap, changes nothing and is never forwarded to another host. */
    bool answers_head;
};

#define SESSION_PATH "/v2/sandboxes/sessions/{session}"
#define SNAPSHOT_PATH "/v2/sandboxes/snapshots/{snapshot}"
#define SNAPSHOT_IMPORT_PATH "/v2/sandboxes/snapshots/import"
#define RUNS_PATH "/v1/runs"

/* Adds a file's routes, ended by an entry with no method, to the router. */
#define REGISTER_ROUTES(table)                                                                     \
    static const struct route *const table##_entry                                                 \
        __attribute__((used, section("route_tables"))) = (table)

struct service *request_service(const struct request *request);
/* The id of the project that the token was issued for. */
const char *request_project(const struct request *request);
/* The token's id, "operator" or "admin". */
const char *request_actor(const struct request *request);
/* The pattern's {name}. */
const char *request_param(const struct request *request, const char *name);
/* These two are NULL if it is absent. */
const char *request_query(const struct request *request, const char *name);
const char *request_header(const struct request *request, const char *name);
/* For a key that may be repeated: each value in turn, then NULL. */
const char *request_query_at(const struct request *request, const char *name, size_t index);
/* Refuses anything but "true", "false" or absence. */
int request_query_flag(const struct request *request, const char *name, bool *out, struct err *e);
/* Always an object; an empty body is {}. It is freed when the handler returns. */
json_t *request_body(const struct request *request);
/* Such as "http://127.0.0.1:7420": where this client reached us. */
const char *request_origin(const struct request *request);
/* Whether the client has hung up, for handlers that wait long. */
bool request_is_abandoned(const struct request *request);
/*
 * Names the object of the route's entry in the activity log; the last name counts. A request that
 * has named one is entered even if it then fails, so name it before a guest is asked anything.
 */
void request_set_object(struct request *request, const char *object);

struct body_sink {
    void *state;
    /* After a failure the rest of the body is skipped, and the error is the answer. */
    int (*write)(void *state, const void *bytes, size_t length, struct err *e);
    /* The body is whole: answer as a handler does. */
    int (*finish)(void *state, struct request *request, struct err *e);
    void (*close)(void *state); /* always, once */
};

/* Past `limit` bytes the request is refused with 413. */
int request_receive(struct request *request, struct body_sink sink, uint64_t limit, struct err *e);

/*
 * Waits until the project's requests may use `bytes` more. Call it before building an answer that
 * can be large. Once the answer is set, only its real length is counted.
 */
int reply_reserve(struct request *request, size_t bytes, struct err *e);

/* Takes `body`; NULL means that building it ran out of memory. */
int reply_json(struct request *request, json_t *body, struct err *e);
int reply_json_status(struct request *request, unsigned status, json_t *body, struct err *e);
int reply_bytes(struct request *request, const char *content_type, const void *bytes, size_t length,
                struct err *e);

struct body_source {
    void *state;
    /*
     * Blocks until it has bytes. Returns their count, 0 at the end, or a negative errno to cut the
     * connection. With nothing to say it returns -EAGAIN about once a second, so that a client
     * that has left is noticed.
     */
    ssize_t (*read)(void *state, void *out, size_t size);
    void (*close)(void *state); /* always, once, even if reply_stream fails */
};

int reply_stream(struct request *request, const char *content_type, struct body_source source,
                 struct err *e);

struct upgrade_handler {
    void *state;
    /* Runs after the 101, with the socket and what was already read from it. */
    void (*run)(void *state, int socket, const void *early, size_t early_length);
    void (*close)(void *state); /* always, once */
};

/* `headers` is name, value, name, value, ..., NULL. */
int reply_upgrade(struct request *request, const char *const *headers,
                  struct upgrade_handler handler, struct err *e);
