/*
 * preview_response.h: what an exposed port answers, on its way to the visitor's socket.
 *
 * Heads are rewritten as preview_head.h says, and the body passes unread. Nothing blocks.
 *
 * Threads: not shared.
 */
#pragma once

#include "guest/hearsay.h"

struct preview_response;

/* The socket stays the caller's. NULL if memory ran out. */
struct preview_response *preview_response_new(int socket);
void preview_response_free(struct preview_response *response);

/* Moves all of `said` in, which is empty at the port's end. Refuses what is not HTTP. */
int preview_response_add(struct preview_response *response, struct hearsay *said,
                         bool wants_websocket, struct err *e);
/* Answers in the host's own words. `status` is such as "404 Not Found". */
void preview_response_refuse(struct preview_response *response, const char *status,
                             const char *text);

/* Whether the last head is on its way, and whether that began a WebSocket. */
bool preview_response_has_begun(const struct preview_response *response);
bool preview_response_is_websocket(const struct preview_response *response);

bool preview_response_has_unsent(const struct preview_response *response);
/* Sends what the socket takes now. True if that was anything. */
bool preview_response_send(struct preview_response *response);
