/*
 * head.h: the head of an HTTP/1.1 request or response: parsing it, and passing its fields on.
 *
 * Trust: the bytes may be anything. A proxy parses a head strictly and writes it anew, so the next
 *        reader cannot understand it differently.
 */
#pragma once

#include <sys/types.h>

#include "base/buf.h"

enum { HTTP_MAX_HEAD = 64 << 10, HTTP_MAX_FIELDS = 256 };

#define HTTP_UNKNOWN_LENGTH UINT64_MAX

/* Zero-initialised means empty. The strings point into `text`. */
struct http_head {
    struct buf text;
    const char *first_line;
    unsigned status; /* 0 in a request */
    size_t count;
    struct http_field {
        char *name, *value;
    } fields[HTTP_MAX_FIELDS];
};

void http_head_free(struct http_head *head);
#define AUTO_HTTP_HEAD AUTO(http_head_free)

/*
 * Whether a head that was not whole at `seen` bytes is worth parsing now. This looks only at the
 * new bytes, so a head that comes a byte at a time costs no more than its length.
 */
bool http_head_may_end(const struct buf *bytes, size_t seen);

/* Both return the size of the head that `bytes` start with, 0 if it is not whole, or -EBADMSG. */
ssize_t http_parse_request(const void *bytes, size_t length, struct http_head *out);
ssize_t http_parse_response(const void *bytes, size_t length, struct http_head *out);

/* Whether the text may be a field's name. */
bool http_is_token(const char *text);
/* Whether the text has a control character that no line of a head may hold. */
bool http_has_control(const char *text);

/* Returns how many fields have this name, and sets `value` to that of the last. */
size_t http_head_find(const struct http_head *head, const char *name, const char **value);
/*
 * Reads how the body is framed, and returns false if that is malformed or ambiguous. `length` is
 * left as it is unless the head has a Content-Length.
 */
bool http_head_framing(const struct http_head *head, bool *is_chunked, uint64_t *length);

/*
 * A proxy always writes the connection's fields itself. These name further groups that it writes.
 */
enum { HTTP_OWN_UPGRADE = 1, HTTP_OWN_FRAMING = 2, HTTP_OWN_HOST = 4, HTTP_OWN_DATE = 8 };

/* Whether a proxy that writes the groups in `own` passes this field on. */
bool http_field_passes(const char *name, unsigned own);
/* Appends the field's line, if it passes. */
void http_pass_field(struct buf *out, const char *name, const char *value, unsigned own);
