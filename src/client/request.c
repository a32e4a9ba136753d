/* Makes HTTP requests, and turns each failure into a message with a hint. */
#include <ctype.h>
#include <stdarg.h>
#include <string.h>

#include "base/text.h"
#include "base/units.h"
#include "client/transport.h"

#define REPLY_LIMIT (256 * MIB)

struct client_transfer {
    struct client *client;
    const struct client_request *request;
    struct buf body;     /* the request's JSON */
    struct buf received; /* the response's JSON, or the unfinished line of a stream */
    struct curl_slist *headers;
    char curl_text[CURL_ERROR_SIZE];
    bool failed; /* a callback failed, and filled in `e` */
    struct err *e;
};

static const struct status_mapping {
    long status;
    int code;
    const char *hint;
} status_mappings[] = {
    {400, -EINVAL, NULL},
    {401, -EPERM, "Pass a project's token with --token or FIRSTHAND_TOKEN."},
    {403, -EACCES, "Check --token or FIRSTHAND_TOKEN; the operator can issue a new token."},
    {404, -ENOENT, NULL},
    {409, -EEXIST, NULL},
    {410, -ESTALE, NULL},
    {413, -EFBIG, NULL},
    {422, -EBUSY, "Try again in a moment."},
    {429, -EDQUOT, "Stop or remove what you no longer need, or ask the operator for more."},
    {500, -EIO, "The daemon's log has the cause."},
    {503, -EAGAIN, "Try again in a moment."},
    {504, -ETIMEDOUT, NULL},
};

static void transfer_free(struct client_transfer *t)
{
    buf_free(&t->body);
    buf_free(&t->received);
    curl_slist_free_all(t->headers);
}

static long status_of(const struct client_transfer *t)
{
    long status = 0;
    curl_easy_getinfo(t->client->curl, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

static int deliver_lines(struct client_transfer *t)
{
    const char *start = t->received.bytes, *end = start + t->received.length, *newline;
    for (; start < end && (newline = memchr(start, '\n', (size_t)(end - start)));
         start = newline + 1) {
        if (newline == start)
            continue; /* a keep-alive */
        /* A command's output may hold NUL, which json_parse refuses. */
        AUTO_JSON json_t *line = json_loadb(start, (size_t)(newline - start), JSON_ALLOW_NUL, NULL);
        if (!line)
            return err_set(t->e, -EBADMSG, "the daemon sent a line that is not JSON");
        if (t->request->receive_line(t->request->state, line, t->e) < 0)
            return err_code(t->e);
    }
    buf_consume(&t->received, (size_t)(start - t->received.bytes));
    return 0;
}

static int deliver(struct client_transfer *t, const char *bytes, size_t length)
{
    bool succeeded = status_of(t) / 100 == 2;
    if (succeeded && t->request->receive)
        return t->request->receive(t->request->state, bytes, length, t->e);
    if (length > REPLY_LIMIT - t->received.length)
        return err_set(t->e, -EFBIG, "the daemon's answer is too long");
    buf_add(&t->received, bytes, length);
    if (buf_check(&t->received, t->e) < 0)
        return err_code(t->e);
    return succeeded && t->request->receive_line ? deliver_lines(t) : 0;
}

static size_t on_receive(char *bytes, size_t size, size_t count, void *context)
{
    struct client_transfer *t = context;
    t->failed = t->failed || (count > 0 && deliver(t, bytes, size * count) < 0);
    return t->failed ? 0 : size * count;
}

static size_t on_header(char *bytes, size_t size, size_t count, void *context)
{
    struct client_transfer *t = context;
    char line[256]; /* a longer one is none of ours */
    if (status_of(t) / 100 == 2 && TEXT_FORMAT(line, "%.*s", (int)(size * count), bytes)) {
        line[strcspn(line, "\r\n")] = '\0';
        t->request->receive_header(t->request->state, line);
    }
    return size * count;
}

static size_t on_send(char *out, size_t size, size_t count, void *context)
{
    struct client_transfer *t = context;
    ssize_t length = t->request->send(t->request->state, out, size * count, t->e);
    t->failed = t->failed || length < 0;
    return t->failed ? CURL_READFUNC_ABORT : (size_t)length;
}

static int on_tick(void *context, curl_off_t to_receive, curl_off_t received, curl_off_t to_send,
                   curl_off_t sent)
{
    struct client_transfer *t = context;
    t->failed = t->failed || t->request->tick(t->request->state, t->e) < 0;
    return t->failed;
}

static bool add_header(struct client_transfer *t, const char *header)
{
    struct curl_slist *longer = curl_slist_append(t->headers, header);
    if (longer)
        t->headers = longer;
    return longer != NULL;
}

static int prepare_headers(struct client_transfer *t)
{
    bool added = add_header(t, "Expect:");
    if (t->client->authorization)
        added = added && add_header(t, t->client->authorization);
    if (!t->request->send)
        added = added && add_header(t, "Content-Type: application/json");
    for (const char *const *header = t->request->headers; header && *header; header++) {
        if (strpbrk(*header, "\r\n"))
            return err_wrong_call(t->e, "an argument holds a line break");
        added = added && add_header(t, *header);
    }
    curl_easy_setopt(t->client->curl, CURLOPT_HTTPHEADER, t->headers);
    return added ? 0 : err_no_memory(t->e);
}

static int prepare_body(struct client_transfer *t)
{
    CURL *curl = t->client->curl;
    if (t->request->send) {
        curl_easy_setopt(curl, CURLOPT_UPLOAD, 1L);
        curl_easy_setopt(curl, CURLOPT_READFUNCTION, on_send);
        curl_easy_setopt(curl, CURLOPT_READDATA, t);
    } else if (!text_equal(t->request->method, "GET")) {
        if (t->request->body)
            json_append(&t->body, t->request->body);
        curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)t->body.length);
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, buf_text(&t->body));
    }
    return buf_check(&t->body, t->e);
}

static int prepare(struct client_transfer *t)
{
    if (client_prepare(t->client, t->request->path, t->e) < 0 || prepare_headers(t) < 0 ||
        prepare_body(t) < 0)
        return err_code(t->e);
    CURL *curl = t->client->curl;
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, t->request->method);
    curl_easy_setopt(curl, CURLOPT_FRESH_CONNECT, (long)t->request->at_most_once);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, t->curl_text);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_receive);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, t);
    if (t->request->receive_header) {
        curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
        curl_easy_setopt(curl, CURLOPT_HEADERDATA, t);
    }
    if (t->request->tick) {
        curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
        curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_tick);
        curl_easy_setopt(curl, CURLOPT_XFERINFODATA, t);
    }
    return 0;
}

static int explain_refusal(struct client_transfer *t, long status)
{
    struct status_mapping mapping = {.code = -EIO};
    for (size_t i = 0; i < COUNT_OF(status_mappings); i++) {
        if (status_mappings[i].status == status)
            mapping = status_mappings[i];
    }
    AUTO_JSON json_t *reply = json_loadb(buf_text(&t->received), t->received.length, 0, NULL);
    t->client->error = json_incref(json_object_get(reply, "error"));
    const char *message = json_text(t->client->error, "message");
    if (!message)
        return err_set(t->e, -EPROTO,
                       "%s answered with status %ld, and not as Firsthand does\n"
                       "Check --url or FIRSTHAND_URL.",
                       t->client->origin, status);
    return err_set(t->e, mapping.code, "%s%s%s", message, mapping.hint ? "\n" : "",
                   mapping.hint ? mapping.hint : "");
}

static int conclude(struct client_transfer *t, CURLcode result)
{
    long status = status_of(t);
    const char *cause = t->curl_text[0] ? t->curl_text : curl_easy_strerror(result);
    if (t->failed)
        return err_code(t->e);
    /* A reverse proxy, or another host, answers with these for a daemon that is away. */
    t->client->lost_daemon = result != CURLE_OK || status == 502 || status == 503;
    if (status >= 300)
        return explain_refusal(t, status);
    if (result == CURLE_OK)
        return 0;
    if (status > 0 || result == CURLE_GOT_NOTHING || result == CURLE_RECV_ERROR ||
        result == CURLE_SEND_ERROR)
        return err_set(t->e, -ECONNRESET, "the daemon's answer was cut off: %s", cause);
    return client_unreachable(t->client, t->client->data_dir ? "connection refused" : cause, t->e);
}

int client_perform(struct client *client, const struct client_request *request, json_t **reply,
                   struct err *e)
{
    AUTO(transfer_free) struct client_transfer t = {.client = client, .request = request, .e = e};
    json_decref(TAKE(client->error));
    client->lost_daemon = false;
    int result = prepare(&t) < 0 ? err_code(e) : conclude(&t, curl_easy_perform(client->curl));
    curl_easy_reset(client->curl); /* the handle's options point into `t` */
    if (result < 0 || !reply)
        return result;
    if (t.received.length == 0)
        buf_add_text(&t.received, "{}");
    if (json_parse(buf_text(&t.received), t.received.length, reply, e) < 0)
        return err_wrap(e, "reading the answer of %s", client->origin);
    return 0;
}

static void add_escaped(struct buf *out, const char *text)
{
    for (const unsigned char *at = (const unsigned char *)text; at && *at; at++)
        buf_format(out, isalnum(*at) || strchr("-._~", *at) ? "%c" : "%%%02X", *at);
}

const char *api_path(char out[static API_PATH_SIZE], const char *format, ...)
{
    AUTO_BUF struct buf path = {0};
    va_list args;
    va_start(args, format);
    for (const char *gap; (gap = strstr(format, "%s")); format = gap + 2) {
        buf_add(&path, format, (size_t)(gap - format));
        add_escaped(&path, va_arg(args, const char *));
    }
    va_end(args);
    buf_add_text(&path, format);
    return !path.failed && text_copy(out, API_PATH_SIZE, buf_text(&path)) ? out : NULL;
}

void query_add(struct buf *path, const char *key, const char *value)
{
    if (!value)
        return;
    buf_format(path, "&%s=", key);
    add_escaped(path, value);
}

int client_call(struct client *client, const char *method, const char *path, const json_t *body,
                json_t **reply, struct err *e)
{
    struct client_request request = {.method = method, .path = path, .body = body};
    return client_perform(client, &request, reply, e);
}

int client_list(struct client *client, const char *path, const char *key, json_t **items,
                struct err *e)
{
    AUTO_JSON json_t *all = json_array();
    AUTO_BUF struct buf next_path = {0};
    for (const char *page_path = path;; page_path = buf_text(&next_path)) {
        AUTO_JSON json_t *page = NULL;
        if (client_call(client, "GET", page_path, NULL, &page, e) < 0)
            return err_code(e);
        if (json_array_extend(all, json_object_get(page, key)) < 0)
            return err_set(e, -EBADMSG, "the daemon's answer holds no list of %s", key);
        const char *cursor = json_text(json_object_get(page, "pagination"), "next");
        if (!cursor)
            break;
        buf_truncate(&next_path, 0);
        buf_format(&next_path, "%s%ccursor=", path, strchr(path, '?') ? '&' : '?');
        add_escaped(&next_path, cursor);
        if (buf_check(&next_path, e) < 0)
            return err_code(e);
    }
    *items = TAKE(all);
    return 0;
}
