/*
 * client.h: the command line's side of the HTTP API.
 *
 * Errors:  an API error comes back with the server's message, a hint on what to do next, and the
 *          code that api/request.h gives its status (404 is -ENOENT, 429 is -EDQUOT, and so on).
 *          A daemon that cannot be reached is -ECONNREFUSED. Nothing is retried.
 * Threads: a client is one connection, for one thread at a time; client_clone makes another.
 */
#pragma once

#include <sys/types.h>

#include "base/json.h"
#include "command/command.h"

struct client;

/* For a command's `flags`: --url, --token and --data-dir; and --data-dir alone. */
extern const struct flag tenant_flags[], operator_flags[];
/* Only --json. */
extern const struct flag json_flags[];

/* By --url and --token; without a URL, by the socket in the data directory. */
int client_open(const struct call *call, struct client **out, struct err *e);
/* Always by that socket, and with no token. */
int client_open_operator(const struct call *call, struct client **out, struct err *e);
/* `token` may be NULL. */
int client_open_url(const char *url, const char *token, struct client **out, struct err *e);
int client_clone(const struct client *client, struct client **out, struct err *e);
void client_close(struct client *client);
DEFINE_DROP(struct client *, client_close)
#define AUTO_CLIENT AUTO(client_close_drop)

#define API_PATH_SIZE 4096
/*
 * Formats a path and query, percent-escaping each argument; the only conversion is %s. Returns
 * `out`, or NULL if it does not fit, which the calls below report.
 */
const char *api_path(char out[static API_PATH_SIZE], const char *format, ...) PRINTF(2, 3);
/* The same, in storage that lasts until the end of the enclosing block. */
#define API_PATH(...) api_path((char[API_PATH_SIZE]){0}, __VA_ARGS__)

/* `body` stays the caller's, and `*reply` becomes the caller's. Either may be NULL. */
int client_call(struct client *client, const char *method, const char *path, const json_t *body,
                json_t **reply, struct err *e);

/* Follows pagination.next, and returns one array of what each page holds under `key`. */
int client_list(struct client *client, const char *path, const char *key, json_t **items,
                struct err *e);

/* A call with a streamed body in either direction. Unused members stay zero. */
struct client_request {
    const char *method, *path;
    const char *const *headers; /* each "Name: value", then NULL */
    const json_t *body;
    void *state;
    /* The request's body, in place of `body`: returns a count, 0 at its end, or a failure. */
    ssize_t (*send)(void *state, void *out, size_t size, struct err *e);
    /* A successful response's body, in place of `reply`: in pieces, or line by line. */
    int (*receive)(void *state, const void *bytes, size_t length, struct err *e);
    int (*receive_line)(void *state, const json_t *line, struct err *e);
    /* Called at least once a second. A failure ends the call. */
    int (*tick)(void *state, struct err *e);
};

int client_perform(struct client *client, const struct client_request *request, json_t **reply,
                   struct err *e);

/* The last call's `error` object, with the API's own `code`; NULL if it had none. */
const json_t *client_error(const struct client *client);
/* Whether the daemon is on this machine, where compressing costs more than it saves. */
bool client_is_local(const struct client *client);
