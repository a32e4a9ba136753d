/* Marks a request's path, query and headers. */
#include <ctype.h>
#include <string.h>

#include "audit/mark/formats.h"
#include "audit/mark/request.h"
#include "base/text.h"

#define DIGITS "0123456789"

/* An id has a digit or an address's @. An API's version, such as v2, v1beta1 or 2.0, is no id. */
static bool looks_like_id(const char *part)
{
    bool is_version = (*part == 'v' && isdigit((unsigned char)part[1]) && strlen(part) <= 8 &&
                       strspn(part + 1, DIGITS) <= 2) ||
                      (strlen(part) == 3 && part[1] == '.');
    return !is_version && strpbrk(part, DIGITS "@");
}

/* A part is named after the word before it, as in "path.jobs", or else by its position. */
static void mark_path(struct rewrite *r, const char *path, const char *end, bool marks_paths)
{
    AUTO_BUF struct buf name = {0};
    for (size_t position = 1; (path += strspn(path, "/")) < end; position++) {
        size_t length = strcspn(path, "/?");
        AUTO_FREE char *part = url_decode(path, length, false);
        AUTO_BUF struct buf mark = {0}, encoded = {0};
        if (!name.length)
            buf_format(&name, "path.%zu", position);
        bool is_id = !part || looks_like_id(part);
        bool is_route = !is_id && position == 1 && !(marks_paths && marker_is_probing(r->marker));
        if (is_id && (!marks_paths || !part)) {
            marker_note_untraced(r->marker, buf_text(&name),
                                 part ? "in the path, which needs --paths"
                                      : "text that holds a NUL");
        } else if (!is_route && !marks_paths) {
            marker_note_route_word(r->marker, buf_text(&name));
        } else if (!is_route && marker_mark(r->marker, buf_text(&name), part,
                                            is_id ? VALUE_TEXT : VALUE_ROUTE_WORD, &mark)) {
            url_encode(&encoded, &mark);
            rewrite_replace(r, path, path + length, &encoded);
        }
        buf_truncate(&name, 0);
        if (!is_id)
            buf_format(&name, "path.%s", part);
        path += length;
    }
}

void mark_target(struct marker *marker, const char *target, bool marks_paths, struct buf *out)
{
    struct rewrite r = {marker, target, out, 0};
    const char *query = target + strcspn(target, "?");
    mark_path(&r, target, query, marks_paths);
    mark_form(&r, query + (*query == '?'));
    rewrite_up_to(&r, query + strlen(query));
}

static bool is_among(const char *header, const char *names)
{
    char spaced[32];
    return TEXT_FORMAT(spaced, " %s ", header) && strcasestr(names, spaced);
}

void mark_header(struct marker *marker, const char *header, const char *value, bool marks_headers,
                 struct buf *out)
{
    AUTO_BUF struct buf name = {0}, mark = {0};
    buf_format(&name, "header.%s", header);
    for (size_t i = 0; i < name.length; i++)
        name.bytes[i] = (char)tolower((unsigned char)name.bytes[i]);
    bool is_replaced = false;
    if (is_among(header, " Authorization Proxy-Authorization Cookie "))
        marker_note_untraced(marker, buf_text(&name), "a credential, which is never marked");
    else if (is_among(header,
                      " Accept Accept-Charset Accept-Encoding Content-Encoding Content-Type "))
        is_replaced = false; /* These say how to read the request, and report nothing. */
    else if (!marks_headers)
        marker_note_untraced(marker, buf_text(&name), "a header, which needs --headers");
    else
        is_replaced = mark_text(&(struct rewrite){.marker = marker}, buf_text(&name), value, &mark);
    buf_add_text(out, is_replaced && !strpbrk(buf_text(&mark), "\r\n") ? buf_text(&mark) : value);
    out->failed |= mark.failed;
}
