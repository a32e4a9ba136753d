#include "fetch/fetch.h"

#include <curl/curl.h>
#include <fcntl.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/process.h"
#include "base/text.h"
#include "base/units.h"
#include "fetch/protocol.h"
#include "guest/outbound.h"

enum { LOOK_EVERY_MS = 200 };

struct origin {
    char scheme[8], host[256], port[8];
};

/* One request to one server. */
struct hop {
    struct outbound *connection;
    struct process process;
    int output, errors;
    struct buf first_line;
    json_t *head;
};

static void hop_end(struct hop *hop)
{
    process_end(&hop->process);
    outbound_close_drop(&hop->connection);
    fd_drop(&hop->output);
    fd_drop(&hop->errors);
    buf_free(&hop->first_line);
    json_decref(hop->head);
}

DEFINE_DROP(CURLU *, curl_url_cleanup)
DEFINE_DROP(char *, curl_free)

static bool copy_part(CURLU *url, CURLUPart part, char *out, size_t size)
{
    AUTO(curl_free_drop) char *text = NULL;
    return curl_url_get(url, part, &text, CURLU_DEFAULT_PORT) == CURLUE_OK &&
           text_copy(out, size, text);
}

/* `reference` may be relative to what `url` holds. */
static int move_to(CURLU *url, const char *reference, struct origin *out, struct err *e)
{
    if (curl_url_set(url, CURLUPART_URL, reference, CURLU_ALLOW_SPACE | CURLU_URLENCODE) !=
            CURLUE_OK ||
        !copy_part(url, CURLUPART_SCHEME, out->scheme, sizeof out->scheme) ||
        !copy_part(url, CURLUPART_HOST, out->host, sizeof out->host) ||
        !copy_part(url, CURLUPART_PORT, out->port, sizeof out->port) ||
        (!text_equal(out->scheme, "http") && !text_equal(out->scheme, "https")))
        return err_fetch(e, "a URL is malformed, or is not http or https");
    for (const char *at = out->host; *at; at++) {
        if (*at <= ' ' || *at > '~')
            return err_fetch(e, "a URL's host is not written in ASCII");
    }
    return 0;
}

static bool same_origin(const struct origin *a, const struct origin *b)
{
    return text_equal(a->scheme, b->scheme) && strcasecmp(a->host, b->host) == 0 &&
           text_equal(a->port, b->port);
}

static int add_header(json_t *headers, const char *name, const char *value, struct err *e)
{
    if (value && (strpbrk(value, "\r\n") ||
                  json_array_append_new(headers, json_sprintf("%s: %s", name, value)) < 0))
        return err_fetch(e, "the %s header is malformed", name);
    return 0;
}

/* Returns a file that holds the fetcher's input. */
static int write_request(const struct fetch_request *request, CURLU *url, bool at_home,
                         struct err *e)
{
    AUTO(curl_free_drop) char *text = NULL;
    AUTO_JSON json_t *headers = json_array();
    AUTO_BUF struct buf line = {0};
    if (add_header(headers, "Accept", request->accept, e) < 0 ||
        add_header(headers, "Authorization", at_home ? request->authorization : NULL, e) < 0)
        return err_code(e);
    curl_url_get(url, CURLUPART_URL, &text, 0);
    AUTO_JSON json_t *input =
        json_pack("{ss sO sb}", "url", text, "headers", headers, "verify", !request->insecure);
    if (!input)
        return err_fetch(e, "a URL is malformed");
    json_append(&line, input);
    AUTO_FD int fd = memfd_create("request", MFD_CLOEXEC);
    if (fd < 0 || io_write_at(fd, line.bytes, line.length, 0) < 0)
        return err_sys(e, "writing a request");
    return fd_take(&fd);
}

static int start_fetcher(struct hop *hop, int program_fd, int input_fd, int socket_fd,
                         struct err *e)
{
    char authorities[PATH_MAX + 16];
    const char *chosen = getenv("SSL_CERT_FILE");
    TEXT_FORMAT(authorities, "SSL_CERT_FILE=%s", chosen ? chosen : "");
    int output[2], errors[2];
    if (pipe2(output, O_CLOEXEC) < 0)
        return err_sys(e, "making a pipe");
    AUTO_FD int their_output = output[1];
    hop->output = output[0];
    if (pipe2(errors, O_CLOEXEC | O_NONBLOCK) < 0 || fcntl(hop->output, F_SETFL, O_NONBLOCK) < 0)
        return err_sys(e, "making a pipe");
    AUTO_FD int their_errors = errors[1];
    hop->errors = errors[0];
    const int fds[] = {input_fd, their_output, their_errors, socket_fd};
    const struct process_spec spec = {.argv = (const char *const[]){FETCHER_PROGRAM, NULL},
                                      .env =
                                          (const char *const[]){chosen ? authorities : NULL, NULL},
                                      .program_fd = program_fd,
                                      .fds = fds,
                                      .fd_count = COUNT_OF(fds)};
    return process_start(&spec, &hop->process, e);
}

static int take_output(struct hop *hop, const struct fetch_sink *sink, const char *bytes,
                       size_t length, struct err *e)
{
    if (!hop->head) {
        const char *newline = memchr(bytes, '\n', length);
        size_t taken = newline ? (size_t)(newline + 1 - bytes) : length;
        buf_add(&hop->first_line, bytes, taken);
        if (hop->first_line.length > FETCHER_MAX_HEAD ||
            (newline &&
             json_parse(buf_text(&hop->first_line), hop->first_line.length, &hop->head, e) < 0))
            return err_fetch(e, "the response's headers are too long");
        bytes += taken;
        length -= taken;
    }
    return length && json_int(hop->head, "status") == 200
               ? sink->write(sink->state, bytes, length, e)
               : 0;
}

static int read_output(struct hop *hop, const struct fetcher *fetcher,
                       const struct fetch_sink *sink, struct err *e)
{
    char chunk[64 * KIB];
    int64_t give_up_at = clock_steady_ms() + FETCH_SILENCE_MS;
    for (ssize_t count; (count = read(hop->output, chunk, sizeof chunk)) != 0;) {
        if (count < 0 && errno != EAGAIN)
            return err_sys(e, "reading from " FETCHER_PROGRAM);
        if (count < 0 && clock_steady_ms() > give_up_at)
            return err_fetch(e, "the server has sent nothing for %d minutes",
                             (int)(FETCH_SILENCE_MS / MINUTE_MS));
        if (fetcher->check(fetcher->state, e) < 0 ||
            (count > 0 && take_output(hop, sink, chunk, (size_t)count, e) < 0))
            return err_code(e);
        if (count > 0)
            give_up_at = clock_steady_ms() + FETCH_SILENCE_MS;
        outbound_pump(hop->connection, hop->output, LOOK_EVERY_MS);
    }
    return 0;
}

static int finish(struct hop *hop, const struct origin *origin, struct err *e)
{
    char said[300], shown[320];
    int status = process_wait(&hop->process, clock_steady_ms() + 10 * SECOND_MS, e);
    if (status < 0 || (status == 0 && hop->head))
        return status;
    if (outbound_check(hop->connection, e) < 0)
        return err_code(e);
    ssize_t length = read(hop->errors, said, sizeof said);
    return err_fetch(e, "%s://%s:%s: %s", origin->scheme, origin->host, origin->port,
                     text_escape(shown, sizeof shown, said, length > 0 ? (size_t)length : 0));
}

static int request_once(struct hop *hop, const struct fetcher *fetcher,
                        const struct fetch_request *request, CURLU *url,
                        const struct origin *origin, bool at_home, struct err *e)
{
    AUTO_FD int socket_fd = -1, input_fd = write_request(request, url, at_home, e);
    if (input_fd < 0 ||
        outbound_open(fetcher->guest, origin->host, origin->port, &socket_fd, &hop->connection, e) <
            0 ||
        start_fetcher(hop, fetcher->program_fd, input_fd, socket_fd, e) < 0)
        return err_code(e);
    fd_drop(&socket_fd);
    return read_output(hop, fetcher, &request->sink, e) < 0 ? err_code(e) : finish(hop, origin, e);
}

int fetch_get(const struct fetcher *fetcher, const struct fetch_request *request,
              struct fetch_result *out, struct err *e)
{
    AUTO(curl_url_cleanup_drop) CURLU *url = curl_url();
    struct origin home, origin;
    if (!url)
        return err_no_memory(e);
    if (move_to(url, request->url, &home, e) < 0)
        return err_code(e);
    origin = home;
    for (int redirects = 0; redirects <= FETCH_MAX_REDIRECTS; redirects++) {
        AUTO(hop_end) struct hop hop = {.output = -1, .errors = -1};
        bool at_home = same_origin(&origin, &home), was_secure = text_equal(origin.scheme, "https");
        if (request_once(&hop, fetcher, request, url, &origin, at_home, e) < 0)
            return err_code(e);
        const char *location = json_text(hop.head, "location");
        const char *challenge = json_text(hop.head, "challenge");
        *out = (struct fetch_result){.status = (int)json_int(hop.head, "status")};
        if (out->status / 100 != 3 || !location) {
            TEXT_COPY(out->challenge, at_home && challenge ? challenge : "");
            return 0;
        }
        if (move_to(url, location, &origin, e) < 0)
            return err_wrap(e, "following a redirect");
        if (was_secure && !request->insecure && !text_equal(origin.scheme, "https"))
            return err_fetch(e, "an HTTPS server redirects to plain HTTP, at %s", origin.host);
    }
    return err_fetch(e, "%s redirects more than %d times", home.host, FETCH_MAX_REDIRECTS);
}

int fetched_text_write(void *state, const void *bytes, size_t length, struct err *e)
{
    struct fetched_text *fetched = state;
    char limit[UNITS_TEXT_SIZE];
    if (fetched->text.length + length > fetched->limit)
        return err_fetch(e, "the response is longer than %s", size_format(limit, fetched->limit));
    buf_add(&fetched->text, bytes, length);
    return buf_check(&fetched->text, e);
}

void fetched_text_free(struct fetched_text *fetched)
{
    buf_free(&fetched->text);
}
