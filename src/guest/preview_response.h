/*
 * preview_response.h: an exposed port's response, on its way to the client's socket.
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

/* Takes all of `said`, which is empty once the port has closed. Refuses what is not HTTP. */
int preview_response_add(struct preview_response *response, struct hearsay *said,
                         bool wants_websocket, struct err *e);
/* Replies in the host's words. `status` is such as "404 Not Found"; `fields` are whole lines. */
void preview_response_answer(struct preview_response *response, const char *status,
                             const char *fields, const char *text);

/* These say whether the final head has been queued, and whether it began a WebSocket. */
bool preview_response_has_begun(const struct preview_response *response);
bool preview_response_is_websocket(const struct preview_response *response);

bool preview_response_has_unsent(const struct preview_response *response);
/* Sends what the socket takes now. Returns whether it sent anything. */
bool preview_response_send(struct preview_response *response);
