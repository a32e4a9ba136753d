/*
 * firsthand-fetch: TLS and HTTP with a server that a tenant has named, away from the daemon's keys.
 *
 * Before it reads a byte from the server it gives up opening files and sockets. It reads no
 * configuration and no proxy variable, so nothing of the operator's can be sent.
 */
#include <curl/curl.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "base/confine.h"
#include "base/file.h"
#include "base/io.h"
#include "base/json.h"
#include "base/units.h"
#include "fetch/protocol.h"
#include "net/authorities.h"

struct exchange {
    CURL *curl;
    bool has_connected, has_sent_head, body_is_unwanted;
};

static curl_socket_t give_socket(void *state, curlsocktype purpose, struct curl_sockaddr *address)
{
    struct exchange *x = state;
    bool is_first = !x->has_connected;
    x->has_connected = true;
    return is_first ? FETCHER_SOCKET_FD : CURL_SOCKET_BAD;
}

static const char *header_of(CURL *curl, const char *name)
{
    struct curl_header *header;
    return curl_easy_header(curl, name, 0, CURLH_HEADER, -1, &header) == CURLHE_OK ? header->value
                                                                                   : NULL;
}

static bool send_head(struct exchange *x)
{
    AUTO_BUF struct buf line = {0};
    long status = 0;
    if (x->has_sent_head)
        return true;
    curl_easy_getinfo(x->curl, CURLINFO_RESPONSE_CODE, &status);
    AUTO_JSON json_t *head =
        json_pack("{si ss* ss*}", "status", (int)status, "location", header_of(x->curl, "Location"),
                  "challenge", header_of(x->curl, "WWW-Authenticate"));
    json_append(&line, head);
    buf_add_u8(&line, '\n');
    x->has_sent_head = true;
    x->body_is_unwanted = status != 200;
    return head && io_write(STDOUT_FILENO, line.bytes, line.length) == 0;
}

static size_t pass_body(char *bytes, size_t one, size_t length, void *state)
{
    struct exchange *x = state;
    return send_head(x) && !x->body_is_unwanted && io_write(STDOUT_FILENO, bytes, length) == 0
               ? length
               : 0;
}

static int trust_authorities(CURL *curl, struct err *e)
{
    AUTO_BUF struct buf bundle = {0};
    AUTO_FD int fd = authorities_open(e);
    if (fd < 0 || file_read_fd(fd, AUTHORITIES_MAX_BYTES, &bundle, e) < 0)
        return err_code(e);
    struct curl_blob blob = {bundle.bytes, bundle.length, CURL_BLOB_COPY};
    curl_easy_setopt(curl, CURLOPT_CAINFO_BLOB, &blob);
    return 0;
}

static int describe_request(struct exchange *x, const json_t *request, struct err *e)
{
    struct curl_slist *headers = NULL;
    const json_t *lines = json_object_get(request, "headers");
    bool verifies = json_flag(request, "verify");
    for (size_t i = 0; i < json_array_size(lines); i++) {
        if (!(headers = curl_slist_append(headers, json_string_value(json_array_get(lines, i)))))
            return err_no_memory(e);
    }
    curl_easy_setopt(x->curl, CURLOPT_URL, json_text(request, "url"));
    curl_easy_setopt(x->curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(x->curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(x->curl, CURLOPT_USERAGENT, "firsthand/" FIRSTHAND_VERSION);
    curl_easy_setopt(x->curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(x->curl, CURLOPT_PROXY, "");
    curl_easy_setopt(x->curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(x->curl, CURLOPT_BUFFERSIZE, 256L << 10);
    curl_easy_setopt(x->curl, CURLOPT_SSL_VERIFYPEER, verifies ? 1L : 0L);
    curl_easy_setopt(x->curl, CURLOPT_SSL_VERIFYHOST, verifies ? 2L : 0L);
    curl_easy_setopt(x->curl, CURLOPT_CAPATH, NULL);
    /* Naming a socket keeps the library from resolving the host. The path is never opened. */
    curl_easy_setopt(x->curl, CURLOPT_UNIX_SOCKET_PATH, "/");
    curl_easy_setopt(x->curl, CURLOPT_OPENSOCKETFUNCTION, give_socket);
    curl_easy_setopt(x->curl, CURLOPT_OPENSOCKETDATA, x);
    curl_easy_setopt(x->curl, CURLOPT_WRITEFUNCTION, pass_body);
    curl_easy_setopt(x->curl, CURLOPT_WRITEDATA, x);
    return verifies ? trust_authorities(x->curl, e) : 0;
}

/* The library wakes itself through a pair of sockets, a pipe or an eventfd, which lead nowhere. */
static int confine(struct err *e)
{
    const uint32_t allow = SCMP_ACT_ALLOW;
    AUTO_CALL_FILTER struct call_filter filter = call_filter_new(SCMP_ACT_ERRNO(EPERM));
#ifndef __SANITIZE_ADDRESS__
    setrlimit(RLIMIT_DATA, &(struct rlimit){256 * MIB, 256 * MIB});
#endif
    if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
        return err_sys(e, "giving up privileges");
    call_filter_add(&filter, allow,
                    "read write close recvfrom poll ppoll getsockname getpeername getsockopt pipe2 "
                    "eventfd2 brk munmap mremap madvise futex getpid getrandom clock_gettime "
                    "rt_sigaction rt_sigprocmask rt_sigreturn sigaltstack restart_syscall "
                    "exit_group");
    /* The socket is connected already, but libcurl 7.88 connects it even when it is told so. */
    call_filter_add(&filter, SCMP_ACT_ERRNO(0), "connect");
    call_filter_add_if(&filter, allow, sendto, SCMP_A4(SCMP_CMP_EQ, 0, 0));
    call_filter_add_if(&filter, allow, socketpair, SCMP_A1(SCMP_CMP_MASKED_EQ, 0xf, SOCK_STREAM));
    call_filter_add_if(&filter, allow, fcntl, SCMP_A1(SCMP_CMP_LE, F_SETFL, 0));
    call_filter_add_if(&filter, allow, mmap, SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, 0));
    return call_filter_load(&filter, e);
}

static int fetch(struct err *e)
{
    static char reason[CURL_ERROR_SIZE];
    AUTO_BUF struct buf text = {0};
    AUTO_JSON json_t *request = NULL;
    struct exchange x = {.curl = curl_easy_init()};
    if (!x.curl)
        return err_no_memory(e);
    curl_easy_setopt(x.curl, CURLOPT_ERRORBUFFER, reason);
    if (file_read_fd(STDIN_FILENO, FETCHER_MAX_REQUEST, &text, e) < 0 ||
        json_parse(buf_text(&text), text.length, &request, e) < 0 ||
        describe_request(&x, request, e) < 0 || confine(e) < 0)
        return err_code(e);
    CURLcode result = curl_easy_perform(x.curl);
    if (result != CURLE_OK && !x.body_is_unwanted)
        return err_set(e, -EIO, "%s", *reason ? reason : curl_easy_strerror(result));
    return send_head(&x) ? 0 : err_set(e, -EIO, "the response's headers are not UTF-8");
}

int main(void)
{
    struct err e;
    (void)signal(SIGPIPE, SIG_IGN);
    if (fetch(&e) == 0)
        _exit(EXIT_SUCCESS);
    io_write(STDERR_FILENO, e.text, strlen(e.text));
    _exit(EXIT_FAILURE);
}
