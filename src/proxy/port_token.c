#include "proxy/port_token.h"

#include <openssl/crypto.h>
#include <string.h>

#include "base/fields.h"
#include "base/text.h"
#include "http/head.h"

#define TOKEN_HEADER "Firsthand-Port-Token"
/* This is the name of the parameter and of the cookie. */
#define TOKEN_PAIR "firsthand_port_token="
/* A browser takes a cookie with this prefix only from its own origin, and only over HTTPS. */
#define SECURE_PREFIX "__Host-"

struct token_search {
    const char *token;
    bool in_header, in_query, in_cookie;
};

static bool is_token(const struct token_search *search, const char *given, size_t length)
{
    return length == strlen(search->token) && CRYPTO_memcmp(given, search->token, length) == 0;
}

/* Appends the list's other pairs. Returns whether one of ours held the token. */
static bool take_from_list(const struct token_search *search, const char *list, char separator,
                           struct buf *others)
{
    bool found = false;
    for (const char *end; *list; list = end + (*end != '\0')) {
        end = strchrnul(list, separator);
        const char *name = list + strspn(list, " \t"), *plain = text_after(name, SECURE_PREFIX);
        const char *value = text_after(plain ? plain : name, TOKEN_PAIR);
        if (value) {
            found |= is_token(search, value, (size_t)(end - value));
        } else if (others->length) {
            buf_format(others, "%c%.*s", separator, (int)(end - list), list);
        } else {
            buf_add(others, name, (size_t)(end - name));
        }
    }
    return found;
}

static void take_from_target(struct token_search *search, char *target, struct buf *out)
{
    AUTO_BUF struct buf others = {0};
    char *query = strchr(target, '?');
    if (query && strstr(query, TOKEN_PAIR)) {
        *query++ = '\0';
        search->in_query = take_from_list(search, query, '&', &others);
    }
    buf_format(out, "%s%s%s", target, others.length ? "?" : "", buf_text(&others));
    out->failed |= others.failed;
}

/* A field that repeats the token is dropped: a referrer, or a proxy's copy of the URL. */
static void take_from_field(struct token_search *search, const struct http_field *field,
                            struct buf *out)
{
    AUTO_BUF struct buf others = {0};
    const char *value = field->value;
    if (strcasecmp(field->name, TOKEN_HEADER) == 0) {
        search->in_header |= is_token(search, value, strlen(value));
        return;
    }
    if (strcasecmp(field->name, "Cookie") == 0) {
        search->in_cookie |= take_from_list(search, value, ';', &others);
        out->failed |= others.failed;
        if (!*(value = buf_text(&others)))
            return;
    }
    if (!strstr(value, search->token))
        buf_format(out, "%s: %s\r\n", field->name, value);
}

static const char *field_or_empty(const struct http_head *head, const char *name)
{
    for (size_t i = 0; i < head->count; i++) {
        if (strcasecmp(head->fields[i].name, name) == 0)
            return head->fields[i].value;
    }
    return "";
}

/* A browser sends the cookie along from other sandboxes' pages too, as they share its site. */
static bool is_from_another_origin(const struct http_head *head)
{
    const char *origin = field_or_empty(head, "Origin"), *host = field_or_empty(head, "Host");
    const char *name = strstr(origin, "://");
    size_t length = strcspn(host, ":");
    return *origin &&
           !(name && strcspn(name + 3, ":") == length && strncasecmp(name + 3, host, length) == 0);
}

/* The leading "/." keeps a browser from taking a path such as "//example.com" for another host. */
static void move_to_cookie(const char *token, const char *target, bool is_secure, struct buf *out)
{
    bool is_plain = target[1] != '/' && target[1] != '\\';
    buf_format(out, "Location: %s%s\r\n", is_plain ? "" : "/.", target);
    buf_format(out, "Set-Cookie: %s" TOKEN_PAIR "%s; Path=/; HttpOnly; SameSite=Lax%s\r\n",
               is_secure ? SECURE_PREFIX : "", token, is_secure ? "; Secure" : "");
}

int port_token_check(const struct buf *bytes, const char *token, bool is_secure,
                     struct port_admission *out, struct err *e)
{
    AUTO_HTTP_HEAD struct http_head head = {0};
    AUTO_BUF struct buf target = {0};
    AUTO_FREE char *line =
        http_parse_request(bytes->bytes, bytes->length, &head) > 0 ? strdup(head.first_line) : NULL;
    char *version = line, *method = strsep(&version, " "), *given = strsep(&version, " ");
    if (!version)
        return err_refuse(e, -EBADMSG, REFUSED_BAD_REQUEST, "the request is malformed");
    struct token_search search = {.token = token};
    take_from_target(&search, given, &target);
    buf_format(&out->head, "%s %s %s\r\n", method, buf_text(&target), version);
    for (size_t i = 0; i < head.count; i++)
        take_from_field(&search, &head.fields[i], &out->head);
    buf_add_text(&out->head, "\r\n");

    if (!search.in_header && !search.in_query && !search.in_cookie)
        return err_refuse(e, -EPERM, REFUSED_UNAUTHORIZED, "the port is private");
    /* A service worker would see the next URL that has the token, before the host could. */
    if (*field_or_empty(&head, "Service-Worker") || strstr(buf_text(&out->head), token) ||
        (!search.in_header && !search.in_query && is_from_another_origin(&head)))
        return err_refuse(e, -EACCES, REFUSED_FORBIDDEN, "a private port takes no such request");
    if (search.in_query && text_equal(method, "GET") && *buf_text(&target) == '/' &&
        strstr(field_or_empty(&head, "Accept"), "text/html"))
        move_to_cookie(token, target.bytes, is_secure, &out->redirect);
    return target.failed || out->head.failed || out->redirect.failed ? err_no_memory(e) : 0;
}

void port_admission_free(struct port_admission *admission)
{
    buf_free(&admission->head);
    buf_free(&admission->redirect);
}
