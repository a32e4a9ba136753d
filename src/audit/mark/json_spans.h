/*
 * json_spans.h: finds where each value lies in a JSON text.
 *
 * A filter has to leave everything else as it was: spacing, the order of keys, and numbers that no
 * C type holds. Parsing and printing again would not.
 */
#pragma once

#include <stddef.h>

#define JSON_SPANS_MAX_DEPTH 128

/* `path` is the keys that lead to the value, joined by dots; a list adds nothing to it. */
typedef void span_visitor(void *context, const char *path, const char *value, size_t length);

/*
 * Walks one value at the start of `text`, and calls `visit`, unless that is NULL, for each string,
 * number, boolean, null and empty list or object. Returns its length, -EAGAIN if the text ends
 * first, or -EBADMSG.
 */
ptrdiff_t json_spans(const char *text, size_t length, const char *root, span_visitor *visit,
                     void *context);
