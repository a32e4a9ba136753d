/* Marks a request's body, through its compression and the parts of a multipart form. */
#include <string.h>
#include <zlib.h>

#include "audit/mark/filter.h"
#include "audit/mark/formats.h"
#include "audit/mark/request.h"
#include "base/text.h"
#include "http/head.h"

enum { MAX_LAYERS = 4, MAX_BOUNDARY = 70, GZIP = MAX_WBITS + 16, STEP = 64 * 1024 };

/* Each function that marks returns NULL, or else why some or all of the body stays as it was. */
static const char *mark_layer(struct marker *marker, const struct body *body, int layers,
                              struct buf *out);

static const char *pass_unchanged(const struct body *body, struct buf *out, const char *why)
{
    buf_add(out, body->bytes, body->length);
    return why;
}

static const char *decompress(const struct body *body, int format, struct buf *out)
{
    z_stream z = {.next_in = (Bytef *)body->bytes, .avail_in = (uInt)body->length};
    int result = inflateInit2(&z, format);
    while (result == Z_OK && out->length <= FILTER_MAX_MESSAGE &&
           (z.next_out = buf_extend(out, STEP))) {
        z.avail_out = STEP;
        result = inflate(&z, Z_NO_FLUSH);
        buf_truncate(out, out->length - z.avail_out);
        if (result == Z_STREAM_END && z.avail_in) /* several members may be joined */
            result = inflateReset(&z);
    }
    inflateEnd(&z);
    if (out->length > FILTER_MAX_MESSAGE)
        return "compressed from more than 64 MiB";
    return result == Z_STREAM_END ? NULL : "compressed, but damaged or cut short";
}

static void compress_again(const struct buf *text, int format, struct buf *out)
{
    z_stream z = {.next_in = (Bytef *)buf_text(text), .avail_in = (uInt)text->length};
    int result = deflateInit2(&z, Z_DEFAULT_COMPRESSION, Z_DEFLATED, format, 8, Z_DEFAULT_STRATEGY);
    z.avail_out = (uInt)deflateBound(&z, text->length);
    if (result == Z_OK && (z.next_out = buf_extend(out, z.avail_out))) {
        result = deflate(&z, Z_FINISH);
        buf_truncate(out, out->length - z.avail_out);
    }
    out->failed |= result != Z_STREAM_END || text->failed;
    deflateEnd(&z);
}

static const char *mark_compressed(struct marker *marker, const struct body *body, int format,
                                   int layers, struct buf *out)
{
    AUTO_BUF struct buf plain = {0}, marked = {0};
    const char *why = decompress(body, format, &plain);
    if (why)
        return pass_unchanged(body, out, why);
    size_t before = marker->replaced;
    const struct body inner = {body->name, *body->encoding ? body->type : "", "", buf_text(&plain),
                               plain.length};
    why = mark_layer(marker, &inner, layers + 1, &marked);
    if (marker->replaced == before)
        return pass_unchanged(body, out, why);
    compress_again(&marked, format, out);
    return why;
}

/* Finds a parameter such as name="x" in a header's value. Returns its length, without quotes. */
static size_t find_parameter(const char *header, const char *key, const char **value)
{
    for (const char *at = header; (at = strchr(at, ';'));) {
        at += 1 + strspn(at + 1, " \t");
        size_t key_length = strcspn(at, "=;");
        bool is_wanted = key_length == strlen(key) && strncasecmp(at, key, key_length) == 0;
        at += key_length + (at[key_length] == '=');
        bool is_quoted = *at == '"';
        const char *start = at += is_quoted;
        while (*at && (is_quoted ? *at != '"' : !strchr("; \t", *at)))
            at += is_quoted && *at == '\\' && at[1] ? 2 : 1;
        if (is_wanted) {
            *value = start;
            return (size_t)(at - start);
        }
    }
    *value = NULL;
    return 0;
}

static const char *field_of(const struct http_head *head, const char *name)
{
    const char *value = "";
    http_head_find(head, name, &value);
    return value;
}

/* The name is marked as a path is, which keeps the extension that a host may go by. */
static void add_disposition(struct marker *marker, const char *disposition, struct buf *out)
{
    const char *file_name;
    size_t length = find_parameter(disposition, "filename", &file_name);
    struct rewrite r = {marker, disposition, out, 0};
    AUTO_BUF struct buf path = {0}, mark = {0};
    buf_format(&path, "./%.*s", (int)length, length ? file_name : "");
    if (length && marker_mark(marker, "filename", buf_text(&path), VALUE_TEXT, &mark)) {
        buf_consume(&mark, text_after(buf_text(&mark), "./") ? 2 : 0);
        if (!strpbrk(buf_text(&mark), "\r\n"))
            rewrite_replace(&r, file_name, file_name + length, &mark);
    }
    rewrite_up_to(&r, disposition + strlen(disposition));
}

/* A file's type tells the host how to read it, and many hosts also keep it. */
static void add_part_type(struct marker *marker, const struct http_head *head, struct buf *out)
{
    const char *type = field_of(head, "Content-Type"), *file_name;
    find_parameter(field_of(head, "Content-Disposition"), "filename", &file_name);
    if (!file_name || !marker_mark(marker, "header.content-type", type, VALUE_ROUTE_WORD, out))
        buf_add_text(out, type);
}

static void add_part_head(struct marker *marker, const struct http_head *head, size_t length,
                          struct buf *out)
{
    for (const struct http_field *f = head->fields; f < head->fields + head->count; f++) {
        buf_format(out, "%s: ", f->name);
        if (strcasecmp(f->name, "Content-Length") == 0)
            buf_format(out, "%zu", length);
        else if (strcasecmp(f->name, "Content-Disposition") == 0)
            add_disposition(marker, f->value, out);
        else if (strcasecmp(f->name, "Content-Type") == 0 && f->value == field_of(head, f->name))
            add_part_type(marker, head, out);
        else if (strcasecmp(f->name, "Content-Transfer-Encoding") == 0)
            buf_add_text(out, f->value);
        else
            mark_header(marker, f->name, f->value, true, out);
        buf_add_text(out, "\r\n");
    }
    buf_add_text(out, "\r\n");
}

static const char *mark_part_contents(struct marker *marker, const struct http_head *head,
                                      const struct body *part, int layers, struct buf *out)
{
    const char *transfer = field_of(head, "Content-Transfer-Encoding"), *file_name;
    find_parameter(field_of(head, "Content-Disposition"), "filename", &file_name);
    if (*transfer && !strcasestr(transfer, "bit") && !strcasestr(transfer, "binary"))
        return pass_unchanged(part, out, "in a transfer encoding that marks lack");
    if (file_name || (*part->type && !strcasestr(part->type, "text/plain")) ||
        strlen(part->bytes) < part->length)
        return mark_layer(marker, part, layers + 1, out);
    if (mark_text(&(struct rewrite){.marker = marker}, "", part->bytes, out))
        return NULL;
    buf_truncate(out, 0);
    return pass_unchanged(part, out, NULL);
}

/* A part's fields are those of an HTTP head, so they are read behind a made-up status line. */
static bool mark_part(struct rewrite *r, const char *from, const char *to, int layers)
{
    static const char status_line[] = "HTTP/1.1 200 OK\r\n";
    AUTO_BUF struct buf copy = {0}, name = {0}, contents = {0}, marked = {0};
    AUTO_HTTP_HEAD struct http_head head = {0};
    buf_add_text(&copy, status_line);
    buf_add(&copy, from, (size_t)(to - from));
    ssize_t head_size = http_parse_response(buf_text(&copy), copy.length, &head);
    if (head_size <= 0)
        return false;
    struct marker *marker = r->marker;
    const char *outer = marker->within, *label;
    size_t label_length = find_parameter(field_of(&head, "Content-Disposition"), "name", &label);
    buf_format(&name, "%s%s%.*s", outer ? outer : "", outer ? "." : "",
               label ? (int)label_length : 4, label ? label : "part");
    marker->within = buf_text(&name);
    size_t before = marker->replaced;
    const struct body part = {"", field_of(&head, "Content-Type"),
                              field_of(&head, "Content-Encoding"), copy.bytes + head_size,
                              copy.length - (size_t)head_size};
    const char *why = mark_part_contents(marker, &head, &part, layers, &contents);
    if (why)
        marker_note_untraced(marker, "", why);
    add_part_head(marker, &head, contents.length, &marked);
    buf_add(&marked, buf_text(&contents), contents.length);
    marked.failed |= contents.failed;
    if (marker->replaced > before)
        rewrite_replace(r, from, to, &marked);
    marker->within = outer;
    return true;
}

static const char *mark_multipart(struct marker *marker, const struct body *body, int layers,
                                  struct buf *out)
{
    const char *boundary, *end = body->bytes + body->length;
    size_t length = find_parameter(body->type, "boundary", &boundary);
    char delimiter[sizeof "\r\n--" + MAX_BOUNDARY];
    if (!length || !TEXT_FORMAT(delimiter, "\r\n--%.*s", (int)length, boundary))
        return pass_unchanged(body, out, "multipart, but without a boundary");
    length = strlen(delimiter);
    struct rewrite r = {marker, body->bytes, out, 0};
    const char *at = text_after(body->bytes, delimiter + 2);
    bool is_whole = at; /* Text before the first part is not marked. */
    if (!at && (at = memmem(body->bytes, body->length, delimiter, length)))
        at += length;
    while (at && !text_after(at, "--")) {
        const char *part = text_after(at + strspn(at, " \t"), "\r\n");
        const char *next = part ? memmem(part, (size_t)(end - part), delimiter, length) : NULL;
        is_whole &= next && mark_part(&r, part, next, layers);
        at = next ? next + length : NULL;
    }
    rewrite_up_to(&r, end);
    is_whole &= at && at + 2 + strspn(at + 2, "\r\n") == end;
    return is_whole ? NULL : "multipart, but not all of it is in well-formed parts";
}

static const char *mark_document(struct marker *marker, const struct body *body, struct buf *out)
{
    const char *text = body->bytes;
    /* curl and urllib call any body a form unless they are told otherwise. */
    bool is_form = strcasestr(body->type, "x-www-form-urlencoded") && !strchr("{[<", *text) &&
                   !strpbrk(text, " \n") && strchr(text, '=');
    struct rewrite r = {marker, text, out, 0};
    if (is_form)
        mark_form(&r, text);
    if (is_form || (strcasestr(body->type, "yaml") && mark_yaml(&r, text, body->length))) {
        rewrite_up_to(&r, text + body->length);
        return NULL;
    }
    AUTO(filter_free) struct filter filter = {.marker = marker};
    filter_text(&filter, text, body->length, INPUT_ENDED, out);
    return filter.why_unmarked;
}

static const char *mark_layer(struct marker *marker, const struct body *body, int layers,
                              struct buf *out)
{
    const char *encoding = strcasecmp(body->encoding, "identity") ? body->encoding : "";
    if (layers > MAX_LAYERS)
        return pass_unchanged(body, out, "packed too many layers deep");
    if (strcasestr(body->type, "application/grpc"))
        return pass_unchanged(body, out, "gRPC, which cannot be marked");
    if (strcasecmp(encoding, "deflate") == 0)
        return mark_compressed(marker, body, MAX_WBITS, layers, out);
    if (text_after(body->bytes, "\x1f\x8b\x08"))
        return mark_compressed(marker, body, GZIP, layers, out);
    if (*encoding)
        return pass_unchanged(body, out, "in a Content-Encoding other than gzip and deflate");
    if (strncasecmp(body->type, "multipart/", 10) == 0)
        return mark_multipart(marker, body, layers, out);
    if (strlen(body->bytes) < body->length || strcasestr(body->type, "protobuf") ||
        strcasestr(body->type, "msgpack") || strcasestr(body->type, "cbor"))
        return pass_unchanged(body, out, "not text");
    return mark_document(marker, body, out);
}

void mark_body(struct marker *marker, const struct body *body, struct buf *out)
{
    const char *why = body->length ? mark_layer(marker, body, 0, out) : NULL;
    if (why)
        marker_note_untraced(marker, body->name, why);
}
