/*
 * rpc.h: envd's calls, which are the Connect protocol with JSON: their users, errors and streams.
 */
#pragma once

#include "api/route.h"
#include "base/fields.h"
#include "guest/hearsay.h"

#define RPC_USER_SIZE 256
#define err_precondition(e, ...)                                                                   \
    err_refuse(e, -EINVAL, REFUSED_COMMAND_STDIN_UNAVAILABLE, __VA_ARGS__)

/* Reads the user from `Authorization: Basic`. It is "" if there is none. */
int rpc_user(const struct request *request, char out[static RPC_USER_SIZE], struct err *e);
/* Reads Connect-Timeout-Ms, which gives 0 if it is absent. */
int rpc_timeout(const struct request *request, int64_t *out, struct err *e);
/* Parses a frame's JSON, for which it reserves memory. */
int rpc_parse_frame(struct request *request, const char *frame, size_t size, json_t **out,
                    struct err *e);
/* Gives the one message of a request for a server stream, checked against `fields`. */
int rpc_read_message(struct request *request, const struct field *fields, json_t **out,
                     struct err *e);

/* Fills in a failure's status and its code in the Connect protocol. */
void rpc_describe_error(const struct err *failure, struct api_error *out);
/* Replies as a unary call or as a stream, whichever the request was. */
void rpc_reply_error(struct request *request, const struct api_error *error);

/* Appends a message, and takes it. */
int rpc_add_message(struct hearsay *body, json_t *message, struct err *e);

struct rpc_stream {
    void *state;
    /*
     * Appends frames. Returns 1, 0 once that was all, or -EAGAIN after about a second of nothing.
     */
    int (*read)(void *state, struct hearsay *body, struct err *e);
    void (*close)(void *state); /* always, once */
    json_t *first, *keepalive;  /* messages, which are taken */
    int64_t timeout_ms;         /* after which it ends with deadline_exceeded; 0 for never */
};

/* Sends the first message, and later the end frame, which holds any failure of `read`. */
int rpc_reply_stream(struct request *request, struct rpc_stream stream, struct err *e);
