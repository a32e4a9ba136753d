/*
 * port_exchange.h: one HTTP request to a guest's port, for a client of an API's listener.
 *
 * Trust:   the response's head is rewritten as preview_head.h says, and the HTTP library frames its
 *          body anew. So the guest cannot speak for a later request on the client's connection.
 * Threads: not shared.
 */
#pragma once

#include "guest/stream.h"
#include "http/request.h"

struct port_exchange;

/* What keeps the guest valid. It is released with the exchange, which may outlast its request. */
struct guest_hold {
    struct guest *guest;
    void *state;
    void (*release)(void *state);
};

/* Takes the hold, even on failure. Refuses with REFUSED_PORT_CLOSED if nothing accepts. */
int port_exchange_open(struct guest_hold hold, uint16_t port, struct port_exchange **out,
                       struct err *e);
void port_exchange_close(struct port_exchange *exchange);
DEFINE_DROP(struct port_exchange *, port_exchange_close)

/* A server may answer without reading all of a request, so what it does not take is dropped. */
void port_exchange_send(struct port_exchange *exchange, const void *bytes, size_t length);
/* Replies with the port's response, or joins the two ends of a WebSocket. Takes the exchange. */
int port_exchange_reply(struct port_exchange *exchange, struct request *request,
                        bool wants_websocket, struct err *e);
