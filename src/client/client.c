/* Finds the daemon, and sets up the connection to it. */
#include "client/client.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <fcntl.h>
#include <string.h>

#include "base/text.h"
#include "client/transport.h"
#include "command/data_dir.h"

#define CONNECT_TIMEOUT_S 15L
#define TRANSFER_BUFFER_SIZE (256L << 10)

const struct flag tenant_flags[] = {
    FLAG_URL,
    FLAG_TOKEN,
    FLAG_DATA_DIR,
    {0},
};
const struct flag operator_flags[] = {FLAG_DATA_DIR, {0}};
const struct flag json_flags[] = {FLAG_JSON, {0}};

static void start_curl(void)
{
    curl_global_init(CURL_GLOBAL_DEFAULT);
}

static struct client *client_new(const char *origin)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_curl);

    AUTO_CLIENT struct client *client = calloc(1, sizeof *client);
    if (!client)
        return NULL;
    size_t length = strlen(origin);
    while (length > 0 && origin[length - 1] == '/')
        length--;
    client->data_dir_fd = -1;
    client->origin = strndup(origin, length);
    client->curl = curl_easy_init();
    return client->origin && client->curl ? TAKE(client) : NULL;
}

void client_close(struct client *client)
{
    curl_easy_cleanup(client->curl);
    fd_drop(&client->data_dir_fd);
    json_decref(client->error);
    free(client->origin);
    free(client->authorization);
    free(client->data_dir);
    free(client);
}

static int use_token(struct client *client, const char *token, struct err *e)
{
    if (!token)
        return 0;
    for (const char *at = token; *at; at++) {
        if (!isgraph((unsigned char)*at))
            return err_wrong_call(e, "the token holds a space or a control character");
    }
    if (asprintf(&client->authorization, "Authorization: Bearer %s", token) >= 0)
        return 0;
    client->authorization = NULL;
    return err_no_memory(e);
}

static int client_open_url(const char *url, const char *token, struct client **out, struct err *e)
{
    if (!text_after(url, "http://") && !text_after(url, "https://"))
        return err_wrong_call(e, "the URL \"%s\" does not start with http:// or https://", url);
    AUTO_CLIENT struct client *client = client_new(url);
    if (!client)
        return err_no_memory(e);
    if (use_token(client, token, e) < 0)
        return err_code(e);
    *out = TAKE(client);
    return 0;
}

static int open_local(const struct call *call, const char *token, struct client **out,
                      struct err *e)
{
    char directory[PATH_MAX], path[PATH_MAX + sizeof OPERATOR_SOCKET];
    AUTO_CLIENT struct client *client = client_new("http://localhost");
    if (!client || !(client->data_dir = strdup(data_dir_path(directory, call))))
        return err_no_memory(e);
    TEXT_FORMAT(path, "%s/" OPERATOR_SOCKET, directory);
    /* The directory is held and not the socket, which each new daemon makes afresh. */
    client->data_dir_fd = open(directory, O_PATH | O_CLOEXEC);
    bool usable = client->data_dir_fd >= 0 && (access(path, W_OK) == 0 || errno == EROFS);
    if (!usable && errno != EACCES)
        return client_unreachable(client, strerrordesc_np(errno), e);
    if (!usable)
        return err_set(e, -EACCES,
                       "you may not use %s\n"
                       "Run this as the user who started the daemon, or pass --url and --token.",
                       path);
    if (use_token(client, token, e) < 0)
        return err_code(e);
    *out = TAKE(client);
    return 0;
}

int client_open_operator(const struct call *call, struct client **out, struct err *e)
{
    return open_local(call, NULL, out, e);
}

int client_open(const struct call *call, struct client **out, struct err *e)
{
    const char *url = call_value(call, "url"), *token = call_value(call, "token");
    /* A flag that was typed wins over a variable that was inherited. */
    bool typed_data_dir = call_value_at(call, "data-dir", 0) && !call_value_at(call, "url", 0);
    if (!url || typed_data_dir)
        return open_local(call, token, out, e);
    if (!token)
        return err_wrong_call(e, "a URL needs a token: set FIRSTHAND_TOKEN, or pass --token");
    return client_open_url(url, token, out, e);
}

int client_clone(const struct client *client, struct client **out, struct err *e)
{
    AUTO_CLIENT struct client *copy = client_new(client->origin);
    if (!copy ||
        (client->authorization && !(copy->authorization = strdup(client->authorization))) ||
        (client->data_dir && !(copy->data_dir = strdup(client->data_dir))))
        return err_no_memory(e);
    if (client->data_dir &&
        (copy->data_dir_fd = fcntl(client->data_dir_fd, F_DUPFD_CLOEXEC, 3)) < 0)
        return err_sys(e, "opening another connection");
    *out = TAKE(copy);
    return 0;
}

int client_unreachable(const struct client *client, const char *cause, struct err *e)
{
    if (client->data_dir)
        return err_set(e, -ECONNREFUSED,
                       "no daemon answers in %s: %s\n"
                       "Start one with `firsthand serve`, or name its directory with --data-dir.",
                       client->data_dir, cause);
    return err_set(e, -ECONNREFUSED,
                   "cannot reach %s: %s\n"
                   "Check --url or FIRSTHAND_URL, and that the daemon is running.",
                   client->origin, cause);
}

bool client_is_operator(const struct client *client)
{
    return client->data_dir && !client->authorization;
}

bool client_is_local(const struct client *client)
{
    CURLU *url = curl_url();
    char *host = NULL;
    struct in_addr address;
    bool loopback = url && curl_url_set(url, CURLUPART_URL, client->origin, 0) == CURLUE_OK &&
                    curl_url_get(url, CURLUPART_HOST, &host, 0) == CURLUE_OK &&
                    (strcasecmp(host, "localhost") == 0 || text_equal(host, "[::1]") ||
                     (inet_pton(AF_INET, host, &address) == 1 &&
                      ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET));
    curl_free(host);
    curl_url_cleanup(url);
    return loopback;
}

int client_prepare(struct client *client, const char *path, struct err *e)
{
    if (!path)
        return err_wrong_call(e, "an argument is too long");
    AUTO_BUF struct buf url = {0};
    buf_format(&url, "%s%s", client->origin, path);
    if (buf_check(&url, e) < 0)
        return err_code(e);

    CURL *curl = client->curl;
    curl_easy_reset(curl);
    curl_easy_setopt(curl, CURLOPT_URL, url.bytes);
    curl_easy_setopt(curl, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "firsthand/" FIRSTHAND_VERSION);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_TIMEOUT_S);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, TRANSFER_BUFFER_SIZE);
    curl_easy_setopt(curl, CURLOPT_UPLOAD_BUFFERSIZE, TRANSFER_BUFFER_SIZE);
    const char *authorities = getenv("SSL_CERT_FILE");
    if (authorities && *authorities)
        curl_easy_setopt(curl, CURLOPT_CAINFO, authorities);
    /* A local daemon needs no proxy, which would have its own loopback and see the token. */
    if (client_is_local(client))
        curl_easy_setopt(curl, CURLOPT_PROXY, "");
    if (client->data_dir) {
        char short_path[64];
        TEXT_FORMAT(short_path, "/proc/self/fd/%d/" OPERATOR_SOCKET, client->data_dir_fd);
        curl_easy_setopt(curl, CURLOPT_UNIX_SOCKET_PATH, short_path);
    }
    return 0;
}

const json_t *client_error(const struct client *client)
{
    return client->error;
}

bool client_lost_daemon(const struct client *client)
{
    return client->lost_daemon;
}
