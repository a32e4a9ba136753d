/* relay.h: a request as it was sent, for passing it on to another host. */
#pragma once

#include "api/request.h"

const char *request_method(const struct request *request);
/* The path and query, not decoded. The query may hold a token: never log it. */
const char *request_target(const struct request *request);
/* The bytes of a body that was read whole; NULL for a route that streams its body. */
const struct buf *request_raw_body(const struct request *request);

typedef void header_visitor(void *context, const char *name, const char *value);
void request_each_header(const struct request *request, header_visitor *visit, void *context);

#define LENGTH_UNKNOWN UINT64_MAX

/* As reply_stream. `headers` is name, value, name, value, ..., NULL. */
int reply_relayed(struct request *request, unsigned status, const char *const *headers,
                  uint64_t length, struct body_source source, struct err *e);
