/* forward_relay.h: carries one request to another host and its answer back, in flat memory. */
#pragma once

#include "api/request.h"
#include "cluster/placement.h"

#define FORWARDED_HEADER "Firsthand-Forwarded"

/* Answers as a handler does. After -EHOSTUNREACH nothing has been sent and nothing answered. */
int forward_relay(struct request *request, const struct destination *destination,
                  const char *forwarded_header, struct err *e);
