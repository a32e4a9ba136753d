#include "guest/preview_head.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"

static void end_head(struct buf *out, bool websocket)
{
    buf_add_text(out, websocket ? "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
                                : "Connection: close\r\n\r\n");
}

static bool read_request(const struct http_head *head, struct preview_request *out)
{
    const char *host = "", *upgrade = "";
    bool is_chunked;
    out->body_length = 0;
    if (http_head_find(head, "Host", &host) != 1 || !TEXT_COPY(out->host, host) ||
        !http_head_framing(head, &is_chunked, &out->body_length))
        return false;
    out->host[strcspn(out->host, ":")] = '\0';
    for (char *at = out->host; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    http_head_find(head, "Upgrade", &upgrade);
    out->wants_websocket = strcasecmp(upgrade, "websocket") == 0;
    if (is_chunked)
        out->body_length = HTTP_UNKNOWN_LENGTH;
    return true;
}

ssize_t preview_rewrite_request(const void *bytes, size_t length, struct preview_request *request,
                                struct buf *out)
{
    AUTO_HTTP_HEAD struct http_head head = {0};
    ssize_t size = http_parse_request(bytes, length, &head);
    if (size <= 0 || !read_request(&head, request))
        return size == 0 ? 0 : -EBADMSG;
    buf_format(out, "%s\r\n", head.first_line);
    for (size_t i = 0; i < head.count; i++)
        http_pass_field(out, head.fields[i].name, head.fields[i].value, HTTP_OWN_UPGRADE);
    end_head(out, request->wants_websocket);
    return size;
}

/* A cookie with a Domain would reach the other sandboxes' subdomains. */
static void add_cookie(struct buf *out, const struct http_field *field)
{
    char *rest = field->value;
    buf_format(out, "%s: %s", field->name, strsep(&rest, ";"));
    for (const char *attribute; (attribute = strsep(&rest, ";"));) {
        if (strncasecmp(attribute + strspn(attribute, " \t"), "Domain", strlen("Domain")) != 0)
            buf_format(out, ";%s", attribute);
    }
    buf_add_text(out, "\r\n");
}

/* Some servers take an underscore in a name for a hyphen. */
static bool begins_with(const char *name, const char *lower_case)
{
    for (; *lower_case; name++, lower_case++) {
        if ((*name == '_' ? '-' : tolower((unsigned char)*name)) != *lower_case)
            return false;
    }
    return true;
}

/* Whole families are matched, so that a member that is added to one later is dropped too. */
static bool reaches_beyond_its_sandbox(const struct http_field *field)
{
    static const char *const families[] = {
        /* A proxy in front would obey these, with access to the host's files, cache and network. */
        "x-accel-",
        "x-sendfile",
        "x-lighttpd-",
        "x-litespeed-",
        "x-reproxy-",
        "surrogate-",
        /* A browser applies these to the whole site, which has the other sandboxes' subdomains. */
        "clear-site-data",
        "set-cookie2",
        "sec-session-",
        "secure-session-",
        /* How the site is reached is the operator's choice. */
        "alt-svc",
    };
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        if (begins_with(field->name, families[i]))
            return true;
    }
    return false;
}

ssize_t preview_rewrite_response(const void *bytes, size_t length, bool wants_websocket,
                                 unsigned *status, struct buf *out)
{
    AUTO_HTTP_HEAD struct http_head head = {0};
    ssize_t size = http_parse_response(bytes, length, &head);
    *status = head.status;
    if (size <= 0 || (*status == 101 && !wants_websocket))
        return size == 0 ? 0 : -EBADMSG;
    buf_format(out, "%s\r\n", head.first_line);
    for (const struct http_field *field = head.fields; field < head.fields + head.count; field++) {
        if (strcasecmp(field->name, "Set-Cookie") == 0)
            add_cookie(out, field);
        else if (!reaches_beyond_its_sandbox(field))
            http_pass_field(out, field->name, field->value, HTTP_OWN_UPGRADE);
    }
    if (*status == 101 || *status >= 200)
        end_head(out, *status == 101);
    else
        buf_add_text(out, "\r\n");
    return size;
}
