/* request.h: marks the parts of an HTTP request. Each function appends its part to `out`. */
#pragma once

#include "audit/mark/marker.h"

/* Marks a path and its query. Without `marks_paths`, the parts of the path are only named. */
void mark_target(struct marker *marker, const char *target, bool marks_paths, struct buf *out);

/* Appends the header's value. Without `marks_headers`, the header is only named. */
void mark_header(struct marker *marker, const char *name, const char *value, bool marks_headers,
                 struct buf *out);

struct body {
    const char *name;            /* for saying that it was not understood */
    const char *type, *encoding; /* the Content-Type and Content-Encoding, or "" */
    const char *bytes;           /* followed by a NUL */
    size_t length;
};

void mark_body(struct marker *marker, const struct body *body, struct buf *out);
