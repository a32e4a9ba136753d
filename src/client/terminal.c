#include "client/terminal.h"

#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <termios.h>

#include "base/base64.h"
#include "base/clock.h"
#include "base/id.h"
#include "base/io.h"
#include "base/text.h"
#include "client/transport.h"
#include "http/head.h"
#include "http/websocket.h"

enum { HANDSHAKE_TIMEOUT_MS = 30 * SECOND_MS, MAX_HANDSHAKE = 16 << 10, END_OF_INPUT = 4 };

struct terminal {
    CURL *curl;
    curl_socket_t socket;
    struct websocket *websocket;
    int input_fd; /* -1 once it has ended */
    bool in_mid_line;
    int exit_status; /* negative until it is known */
    bool is_raw;
    struct termios cooked;
};

static ssize_t outcome(CURLcode code, size_t count)
{
    return code == CURLE_OK ? (ssize_t)count : code == CURLE_AGAIN ? -EAGAIN : -EPIPE;
}

static ssize_t receive(void *state, void *out, size_t size)
{
    size_t count = 0;
    CURLcode code = curl_easy_recv(((struct terminal *)state)->curl, out, size, &count);
    return outcome(code, count);
}

static ssize_t transmit(void *state, const void *bytes, size_t length)
{
    size_t count = 0;
    CURLcode code = curl_easy_send(((struct terminal *)state)->curl, bytes, length, &count);
    return outcome(code, count);
}

static void on_message(void *state, bool is_text, const void *bytes, size_t length)
{
    struct err ignored;
    struct terminal *terminal = state;
    AUTO_JSON json_t *message = NULL;
    if (!is_text)
        io_write(STDOUT_FILENO, bytes, length);
    else if (json_parse(bytes, length, &message, &ignored) == 0 &&
             text_equal(json_text(message, "type"), "exit"))
        terminal->exit_status = (int)(json_int(message, "code") & 0xff);
}

/* The response is read byte by byte, so that nothing after its head is consumed. */
static int exchange_heads(struct terminal *terminal, struct buf *request, struct buf *response)
{
    int64_t deadline = clock_steady_ms() + HANDSHAKE_TIMEOUT_MS;
    while (!text_ends_with(buf_text(response), "\r\n\r\n") && response->length < MAX_HANDSHAKE) {
        char byte;
        bool sending = request->length > 0;
        ssize_t count = sending ? transmit(terminal, request->bytes, request->length)
                                : receive(terminal, &byte, 1);
        if (count > 0 && sending)
            buf_consume(request, (size_t)count);
        else if (count > 0)
            buf_add(response, &byte, 1);
        else if (count != -EAGAIN ||
                 io_wait(terminal->socket, sending ? POLLOUT : POLLIN, deadline))
            return -EPIPE;
    }
    return 0;
}

static int shake_hands(struct terminal *terminal, struct client *client, const char *path,
                       struct err *e)
{
    if (client_prepare(client, path, e) < 0)
        return err_code(e);
    curl_easy_setopt(client->curl, CURLOPT_CONNECT_ONLY, 1L);
    curl_easy_setopt(client->curl, CURLOPT_HTTPPROXYTUNNEL, 1L);
    curl_easy_setopt(client->curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    CURLcode code = curl_easy_perform(client->curl);
    if (code == CURLE_OK)
        code = curl_easy_getinfo(client->curl, CURLINFO_ACTIVESOCKET, &terminal->socket);
    if (code != CURLE_OK)
        return client_unreachable(client, curl_easy_strerror(code), e);

    AUTO_BUF struct buf request = {0}, response = {0};
    uint8_t key[16];
    const char *host = strstr(client->origin, "://") + strlen("://");
    int host_length = (int)strcspn(host, "/");
    random_fill(key, sizeof key);
    buf_format(&request,
               "GET %s%s HTTP/1.1\r\nHost: %.*s\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
               "Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: ",
               host + host_length, path, host_length, host);
    base64_encode(&request, BASE64_STANDARD, key, sizeof key);
    buf_add_text(&request, "\r\n\r\n");
    AUTO_HTTP_HEAD struct http_head head = {0};
    if (exchange_heads(terminal, &request, &response) < 0 ||
        http_parse_response(response.bytes, response.length, &head) <= 0 || head.status != 101)
        return err_set(e, -EPROTO,
                       "the daemon did not open a WebSocket\n"
                       "If a proxy stands in between, it must pass Upgrade requests on.");
    return 0;
}

static json_t *with_size(json_t *message)
{
    struct winsize size;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0) {
        json_object_set_new(message, "cols", json_integer(size.ws_col));
        json_object_set_new(message, "rows", json_integer(size.ws_row));
    }
    return message;
}

/* The end of piped input becomes Ctrl-D. An unfinished line needs two: the first flushes it. */
static void pass_input(struct terminal *terminal)
{
    char typed[16 << 10];
    ssize_t count = read(terminal->input_fd, typed, sizeof typed);
    if (count > 0) {
        websocket_send_bytes(terminal->websocket, typed, (size_t)count);
        terminal->in_mid_line = typed[count - 1] != '\n';
    } else {
        websocket_send_bytes(terminal->websocket, (char[]){END_OF_INPUT, END_OF_INPUT},
                             terminal->in_mid_line ? 2 : 1);
        terminal->input_fd = -1;
    }
}

static int relay(struct terminal *terminal, int signals_fd, struct err *e)
{
    while (websocket_pump(terminal->websocket) && terminal->exit_status < 0) {
        struct pollfd watched[] = {
            {.fd = terminal->socket, .events = websocket_events(terminal->websocket)},
            {.fd = websocket_has_room(terminal->websocket) ? terminal->input_fd : -1,
             .events = POLLIN},
            {.fd = signals_fd, .events = POLLIN},
        };
        struct signalfd_siginfo signal;
        if (poll(watched, COUNT_OF(watched), websocket_timeout(terminal->websocket)) < 0)
            continue;
        if (watched[1].revents)
            pass_input(terminal);
        if (!watched[2].revents || io_read(signals_fd, &signal, sizeof signal) < 0)
            continue;
        if (signal.ssi_signo != SIGWINCH)
            return 128 + (int)signal.ssi_signo;
        websocket_send_json(terminal->websocket, with_size(json_pack("{ss}", "type", "resize")));
    }
    if (terminal->exit_status < 0)
        return err_set(e, -EPIPE, "the connection ended before the program did");
    return terminal->exit_status;
}

static void make_raw(struct terminal *terminal)
{
    if (tcgetattr(STDIN_FILENO, &terminal->cooked) < 0)
        return;
    struct termios raw = terminal->cooked;
    cfmakeraw(&raw);
    terminal->is_raw = tcsetattr(STDIN_FILENO, TCSADRAIN, &raw) == 0;
}

static void terminal_release(struct terminal *terminal)
{
    if (terminal->is_raw)
        tcsetattr(STDIN_FILENO, TCSADRAIN, &terminal->cooked);
    websocket_free_drop(&terminal->websocket);
}

/* Signals arrive on a descriptor, so that the terminal is restored before the program ends. */
static int catch_signals(struct err *e)
{
    static const int caught[] = {SIGWINCH, SIGINT, SIGTERM, SIGHUP, SIGPIPE};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT_OF(caught); i++)
        sigaddset(&set, caught[i]);
    sigprocmask(SIG_BLOCK, &set, NULL);
    int fd = signalfd(-1, &set, SFD_CLOEXEC);
    return fd < 0 ? err_sys(e, "catching signals") : fd;
}

int terminal_attach(struct client *client, const char *path, json_t *start, struct err *e)
{
    AUTO(terminal_release)
    struct terminal terminal = {.curl = client->curl, .input_fd = STDIN_FILENO, .exit_status = -1};
    if (shake_hands(&terminal, client, path, e) < 0)
        return err_code(e);
    AUTO_FD int signals_fd = catch_signals(e);
    if (signals_fd < 0)
        return signals_fd;
    terminal.websocket =
        websocket_new((struct websocket_peer){&terminal, receive, transmit, on_message}, true);
    if (!terminal.websocket)
        return err_no_memory(e);
    make_raw(&terminal);
    websocket_send_json(terminal.websocket, with_size(json_incref(start)));
    return relay(&terminal, signals_fd, e);
}
