/* forward_relay.h: carries one request to another host and its response back, in fixed memory. */
#pragma once

#include "api/request.h"
#include "cluster/placement.h"

#define FORWARDED_HEADER "Firsthand-Forwarded"

/* Replies as a handler does. After -EHOSTUNREACH, neither the request nor a reply has been sent. */
int forward_relay(struct request *request, const struct destination *destination,
                  const char *forwarded_header, struct err *e);
