/* forward_relay.h: carries one request to another host and its response back, in fixed memory. */
#pragma once

#include "cluster/placement.h"
#include "http/request.h"

#define FORWARDED_HEADER "Firsthand-Forwarded"

/* Replies as a handler does. After -EHOSTUNREACH, neither the request nor a reply has been sent. */
int forward_relay(struct service *service, struct request *request,
                  const struct destination *destination, const char *forwarded_header,
                  struct err *e);
