/*
 * client.h: the command line's side of the HTTP API.
 *
 * Errors:  an API error comes back with the server's message, a hint on what to do next, and the
 *          errno that stands for its status (404 is -ENOENT, 429 is -EDQUOT, and so on).
 *          A daemon that cannot be reached is -ECONNREFUSED. Nothing is retried here;
 *          reconnect.h does that.
 * Threads: a client is one connection, for one thread at a time; client_clone makes another.
 */
#pragma once

#include <sys/types.h>

#include "base/json.h"
#include "command/command.h"

struct client;

#define FLAG_URL FLAG("url", "URL", .help = "the daemon's address", .env = "FIRSTHAND_URL")
#define FLAG_TOKEN FLAG("token", "TOKEN", .help = "a project's token", .env = "FIRSTHAND_TOKEN")

/* The tenant's list has --url, --token and --data-dir. The operator's has only --data-dir. */
extern const struct flag tenant_flags[], operator_flags[];
/* This list has only --json. */
extern const struct flag json_flags[];

/* Connects by --url and --token or, without a URL, by the socket in the data directory. */
int client_open(const struct call *call, struct client **out, struct err *e);
/* Connects by the socket in the data directory, with no token. */
int client_open_operator(const struct call *call, struct client **out, struct err *e);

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
/* Calls api_path with storage that lasts until the end of the enclosing block. */
#define API_PATH(...) api_path((char[API_PATH_SIZE]){0}, __VA_ARGS__)
/* Appends "&key=value" to a path that has a query, unless `value` is NULL. */
void query_add(struct buf *path, const char *key, const char *value);

/* `body` stays the caller's, and `*reply` becomes the caller's. Either may be NULL. */
int client_call(struct client *client, const char *method, const char *path, const json_t *body,
                json_t **reply, struct err *e);

/* Follows pagination.next, and returns one array of what each page holds under `key`. */
int client_list(struct client *client, const char *path, const char *key, json_t **items,
                struct err *e);

/* A request whose body or response may be streamed. Unused members stay zero. */
struct client_request {
    const char *method, *path;
    const char *const *headers; /* each "Name: value", then NULL */
    const json_t *body;
    /* Uses a new connection, since libcurl sends a request again if a reused one is cut. */
    bool at_most_once;
    void *state;
    /* Supplies the body, in place of `body`. Returns a count, 0 at the end, or a failure. */
    ssize_t (*send)(void *state, void *out, size_t size, struct err *e);
    /* Takes each line of a successful response's head, without its line break. */
    void (*receive_header)(void *state, const char *line);
    /* These take a successful response in pieces or by lines, in place of `reply`. */
    int (*receive)(void *state, const void *bytes, size_t length, struct err *e);
    int (*receive_line)(void *state, const json_t *line, struct err *e);
    /* This is called at least once a second. Its failure ends the request. */
    int (*tick)(void *state, struct err *e);
};

int client_perform(struct client *client, const struct client_request *request, json_t **reply,
                   struct err *e);

/* Returns the last call's `error` object, with the API's own `code`, or NULL if it had none. */
const json_t *client_error(const struct client *client);
/* Whether the last call failed because the daemon could not be reached, or went away. */
bool client_lost_daemon(const struct client *client);
/* Whether it goes by the daemon's socket with no token, and so works in the project "default". */
bool client_is_operator(const struct client *client);
/* Whether the daemon is on this machine, where compressing costs more than it saves. */
bool client_is_local(const struct client *client);
