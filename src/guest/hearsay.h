/*
 * hearsay.h: bytes that a guest sent.
 *
 * The type is opaque, so passing it as a path, a number or an SQL string is a type error, and
 * there is no way to check it into a trusted value. No exit takes a buffer. Each takes the place
 * where the bytes end up: an HTTP response or a WebSocket (here), a port's client
 * (preview_response.h), a command's log (command_log.h) or a guest's input (stream.h). Error text
 * can also become the escaped text of a refusal.
 *
 * Threads: not shared.
 */
#pragma once

#ifdef FIRSTHAND_PLATFORM_STATE
#error "what a guest says must not reach platform state: this layer may not include hearsay.h"
#endif

#include <sys/types.h>

#include "base/json.h"
#include "base/reader.h"

struct MHD_Response;
struct websocket;

/* A queue: bytes join at the back and leave from the front. */
struct hearsay;

/* NULL if memory ran out. */
struct hearsay *hearsay_new(void);
void hearsay_free(struct hearsay *said);
DEFINE_DROP(struct hearsay *, hearsay_free)
#define AUTO_HEARSAY AUTO(hearsay_free_drop)

/* These append. Whatever joins hearsay becomes hearsay. Each returns false if memory ran out. */
bool hearsay_hear(struct hearsay *said, struct reader *from, size_t length);
bool hearsay_add_text(struct hearsay *said, const char *text);
/* It also returns false if the buffer has failed. */
bool hearsay_add_buf(struct hearsay *said, const struct buf *bytes);
/* Appends `value` and a newline. Takes `value`, which may be NULL if memory ran out. */
bool hearsay_add_json_line(struct hearsay *said, json_t *value);
/* Moves up to `most` bytes. */
bool hearsay_move(struct hearsay *to, struct hearsay *from, size_t most);

void hearsay_forget(struct hearsay *said);
/* Returns the host's own count of the bytes. */
size_t hearsay_length(const struct hearsay *said);

struct hearsay_source {
    void *state;
    /*
     * Appends more of the response to `body`, which is empty. Returns a positive number if still
     * more follows, 0 if that was all, or a negative errno to close the connection.
     */
    ssize_t (*fill)(void *state, struct hearsay *body);
    void (*close)(void *state); /* always called, once */
};

/* A streamed response, which only the HTTP library can read. NULL if memory ran out. */
struct MHD_Response *hearsay_to_response(struct hearsay_source source);

/* Moves all of it into one binary message. */
void hearsay_to_websocket(struct hearsay *said, struct websocket *socket);
/* Sends `message`, which is taken, with the one byte of `said` as its number `key`. */
void hearsay_to_websocket_field(struct hearsay *said, json_t *message, const char *key,
                                struct websocket *socket);

/* Makes it the escaped text of a refusal. `code` is the host's choice. */
int hearsay_to_refusal(const struct hearsay *said, int code, enum refusal reason, struct err *e);
