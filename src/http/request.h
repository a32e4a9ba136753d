/*
 * request.h: how a handler reads a request and replies to it.
 *
 * Each connection has a thread, so handlers, sinks and sources may block. A handler makes one
 * reply_* call, or returns an error, which the server's application turns into a reply.
 */
#pragma once

#include <sys/types.h>

#include "base/json.h"

#define REQUEST_JSON_LIMIT (2u << 20)

struct request;
struct MHD_Connection;
struct MHD_Response;

/* The `context` of the server's options, and the application's own state for this request. */
void *request_context(const struct request *request);
void *request_state(const struct request *request);
const char *request_id(const struct request *request);
const char *request_method(const struct request *request);
/* The path and query, not decoded. The query may hold a token, so never log it. */
const char *request_target(const struct request *request);
/* These two return NULL if it is absent. */
const char *request_query(const struct request *request, const char *name);
const char *request_header(const struct request *request, const char *name);
/* For a key that may be repeated: each value in turn, then NULL. */
const char *request_query_at(const struct request *request, const char *name, size_t index);
/* Refuses anything but "true", "false" or absence. */
int request_query_flag(const struct request *request, const char *name, bool *out, struct err *e);
/* Always an object; an empty body is {}. It is freed when the handler returns. */
json_t *request_body(const struct request *request);
/* The bytes of a body that was read whole, or NULL if the body is streamed. */
const struct buf *request_raw_body(const struct request *request);
/* Whether the client has hung up, for handlers that wait long. */
bool request_is_abandoned(const struct request *request);
/* Says that a reload need not wait for the request, because its client can take it up again. */
void request_allow_cutting(struct request *request);
struct MHD_Connection *request_connection(const struct request *request);

typedef void header_visitor(void *context, const char *name, const char *value);
void request_each_header(const struct request *request, header_visitor *visit, void *context);

struct body_sink {
    void *state;
    /* After a failure the rest of the body is skipped, and the error is the reply. */
    int (*write)(void *state, const void *bytes, size_t length, struct err *e);
    /* The body is whole. This replies as a handler does. */
    int (*finish)(void *state, struct request *request, struct err *e);
    void (*close)(void *state); /* always, once */
};

/* Past `limit` bytes the request is refused with 413. */
int request_receive(struct request *request, struct body_sink sink, uint64_t limit, struct err *e);

/*
 * Waits until the request's pool has room for `bytes`. Call it before building a reply that can be
 * large. Once the reply is set, only its real length is counted.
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
     * Blocks until it has bytes. Returns their count, 0 at the end, or a negative errno to close
     * the connection. With nothing to say it returns -EAGAIN about once a second, so that a client
     * that has left is noticed.
     */
    ssize_t (*read)(void *state, void *out, size_t size);
    void (*close)(void *state); /* always, once, even if reply_stream fails */
};

int reply_stream(struct request *request, const char *content_type, struct body_source source,
                 struct err *e);

#define LENGTH_UNKNOWN UINT64_MAX

/*
 * As reply_stream, for another server's response, which gets no header of ours. Here and below,
 * `headers` is name, value, name, value, ..., NULL.
 */
int reply_relayed(struct request *request, unsigned status, const char *const *headers,
                  uint64_t length, struct body_source source, struct err *e);
/* Takes `response`, which may be NULL for want of memory. It replaces any earlier reply. */
int reply_set(struct request *request, unsigned status, struct MHD_Response *response,
              const char *const *headers, struct err *e);
/*
 * For a relayed reply that is not to be trusted with this origin: no browser will run it, and no
 * cache keep it. Our own replies are so already, unless they bring a policy of their own.
 */
void reply_make_inert(struct request *request);
/* Adds a header to the reply that has been set. */
void reply_add_header(struct request *request, const char *name, const char *value);

struct upgrade_handler {
    void *state;
    /* Runs after the 101, with the socket and what was already read from it. */
    void (*run)(void *state, int socket, const void *early, size_t early_length);
    void (*close)(void *state); /* always, once, unless it is NULL */
};

int reply_upgrade(struct request *request, const char *const *headers,
                  struct upgrade_handler handler, struct err *e);
