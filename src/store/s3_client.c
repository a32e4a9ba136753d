#include "store/s3_client.h"

#include <curl/curl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>

#include "base/clock.h"
#include "base/id.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "store/s3_credentials.h"
#include "store/xml.h"

enum { IDLE_CONNECTIONS = 64, CONNECT_TIMEOUT_S = 10, SILENCE_TIMEOUT_S = 20 };
enum { FIRST_PAUSE_MS = 50, LONGEST_PAUSE_MS = 2000, TOLERATED_SKEW_S = 120 };

#define XML_LIMIT (16 * MIB)
#define TRANSFER_BUFFER_BYTES (256L << 10)

struct s3_client {
    const struct s3_config *config;
    struct s3_credentials credentials;
    _Atomic int64_t skew_s; /* the server's clock less ours */
    atomic_bool cancelled;

    pthread_mutex_t lock;
    CURL *idle[IDLE_CONNECTIONS];
    size_t idle_count;
};

/* One try at a request. */
struct attempt {
    struct s3_client *client;
    const struct s3_request *request;
    struct s3_response *response;
    const struct s3_checksums *checksums;
    int64_t skew_s; /* the correction that it was signed with */
    unsigned credentials_generation;
    CURL *curl;
    struct curl_slist *headers;
    size_t sent, received;
    bool overflowed;
    char failure[CURL_ERROR_SIZE];
};

int s3_client_open(const struct s3_config *config, struct s3_client **out, struct err *e)
{
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        return err_set(e, -EIO, "libcurl cannot start");
    *out = malloc(sizeof **out);
    if (!*out)
        return err_no_memory(e);
    **out = (struct s3_client){
        .config = config,
        .credentials = {.lock = PTHREAD_MUTEX_INITIALIZER, .identity = config->identity},
        .lock = PTHREAD_MUTEX_INITIALIZER};
    return 0;
}

void s3_client_cancel(struct s3_client *client)
{
    client->cancelled = true;
}

void s3_client_close(struct s3_client *client)
{
    while (client->idle_count > 0)
        curl_easy_cleanup(client->idle[--client->idle_count]);
    sigv4_identity_wipe(&client->credentials.identity);
    free(client);
}

void s3_response_free(struct s3_response *response)
{
    buf_free(&response->body);
    json_decref(response->result);
    *response = (struct s3_response){0};
}

bool s3_version_is_valid(const char *version)
{
    size_t length = 0;
    while (length < STORE_VERSION_SIZE && version[length] > ' ' && version[length] < 0x7f)
        length++;
    return length > 0 && length < STORE_VERSION_SIZE && !version[length];
}

static CURL *borrow_connection(struct s3_client *client)
{
    LOCKED(&client->lock);
    return client->idle_count > 0 ? client->idle[--client->idle_count] : curl_easy_init();
}

static bool keep_connection(struct s3_client *client, CURL *curl)
{
    curl_easy_reset(curl);
    LOCKED(&client->lock);
    if (client->idle_count == IDLE_CONNECTIONS)
        return false;
    client->idle[client->idle_count++] = curl;
    return true;
}

static void attempt_end(struct attempt *attempt)
{
    if (attempt->curl && !keep_connection(attempt->client, attempt->curl))
        curl_easy_cleanup(attempt->curl);
    curl_slist_free_all(attempt->headers);
}

static size_t on_body(char *bytes, size_t one, size_t length, void *context)
{
    struct attempt *attempt = context;
    const struct s3_request *request = attempt->request;
    long status = 0;
    curl_easy_getinfo(attempt->curl, CURLINFO_RESPONSE_CODE, &status);
    bool is_content =
        status / 100 == 2 && text_equal(request->method, "GET") && !request->result_name;
    attempt->overflowed = length > (is_content ? request->limit : XML_LIMIT) - attempt->received;
    if (attempt->overflowed)
        return 0;
    if (is_content && request->into)
        memcpy((char *)request->into + attempt->received, bytes, length);
    else
        buf_add(&attempt->response->body, bytes, length);
    attempt->received += length;
    return length;
}

static size_t on_room(char *room, size_t one, size_t size, void *context)
{
    struct attempt *attempt = context;
    ssize_t length = s3_body_read(&attempt->request->body, attempt->sent, room, size);
    if (length < 0)
        return CURL_READFUNC_ABORT;
    attempt->sent += (size_t)length;
    return (size_t)length;
}

/* libcurl starts the body again when a kept connection turns out to be closed. */
static int on_seek(void *attempt, curl_off_t offset, int origin)
{
    ((struct attempt *)attempt)->sent = (size_t)offset;
    return CURL_SEEKFUNC_OK;
}

static int on_progress(void *client, curl_off_t a, curl_off_t b, curl_off_t c, curl_off_t d)
{
    return ((struct s3_client *)client)->cancelled;
}

/* An empty value keeps libcurl from sending that header of its own accord. */
static bool add_header(struct attempt *attempt, const char *name, const char *value)
{
    AUTO_BUF struct buf line = {0};
    buf_format(&line, "%s: %s", name, value);
    struct curl_slist *longer =
        line.failed ? NULL : curl_slist_append(attempt->headers, line.bytes);
    if (longer)
        attempt->headers = longer;
    return longer;
}

static int sign(struct attempt *attempt, const char *path, const char *query, struct err *e)
{
    const struct s3_config *config = attempt->client->config;
    const struct s3_request *request = attempt->request;
    AUTO_BUF struct buf authorization = {0};
    AUTO(sigv4_identity_wipe) struct sigv4_identity identity;
    attempt->credentials_generation = s3_credentials_get(&attempt->client->credentials, &identity);
    char now[SIGV4_TIME_SIZE];
    const struct sigv4_header headers[] = {
        {"content-md5", text_equal(request->method, "PUT") ? attempt->checksums->md5 : NULL},
        {"host", config->host},
        {"if-match", request->if_match},
        {"range", request->range},
        {"x-amz-content-sha256", attempt->checksums->sha256},
        {"x-amz-date", sigv4_time(now, clock_wall_ms() / SECOND_MS + attempt->skew_s)},
        {"x-amz-security-token", identity.session_token[0] ? identity.session_token : NULL},
    };
    const struct sigv4_request signed_part = {
        request->method, path, query, headers, COUNT_OF(headers), now, attempt->checksums->sha256};
    if (sigv4_authorize(&identity, &signed_part, &authorization, e) < 0)
        return err_code(e);

    bool added = add_header(attempt, "authorization", authorization.bytes) &&
                 add_header(attempt, "expect", "") && add_header(attempt, "content-type", "");
    for (size_t i = 0; added && i < COUNT_OF(headers); i++)
        added = !headers[i].value || add_header(attempt, headers[i].name, headers[i].value);
    return added ? 0 : err_no_memory(e);
}

static int address(struct attempt *attempt, struct err *e)
{
    const struct s3_config *config = attempt->client->config;
    const struct s3_request *request = attempt->request;
    const char *query = request->query ? buf_text(request->query) : "";
    AUTO_BUF struct buf url = {0};
    buf_format(&url, "%s://%s", config->secure ? "https" : "http", config->host);
    size_t path_at = url.length;
    if (config->path_style)
        buf_format(&url, "/%s", config->bucket);
    if (request->key) /* its characters need no encoding */
        buf_format(&url, "/%s%s", config->prefix, request->key);
    else if (!config->path_style)
        buf_add_text(&url, "/");
    if (buf_check(&url, e) < 0 || sign(attempt, url.bytes + path_at, query, e) < 0)
        return err_code(e);
    buf_format(&url, "%s%s", *query ? "?" : "", query);
    if (url.failed || curl_easy_setopt(attempt->curl, CURLOPT_URL, url.bytes) != CURLE_OK)
        return err_no_memory(e);
    return 0;
}

static void configure(struct attempt *attempt)
{
    CURL *curl = attempt->curl;
    const struct s3_request *request = attempt->request;
    const struct buf *bundle = &attempt->client->config->ca_bundle;
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, attempt->headers);
    curl_easy_setopt(curl, CURLOPT_NOBODY, (long)text_equal(request->method, "HEAD"));
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request->method);
    if (text_equal(request->method, "PUT") || text_equal(request->method, "POST")) {
        curl_easy_setopt(curl, CURLOPT_UPLOAD, 1L);
        curl_easy_setopt(curl, CURLOPT_INFILESIZE_LARGE, (curl_off_t)request->body.length);
        curl_easy_setopt(curl, CURLOPT_READFUNCTION, on_room);
        curl_easy_setopt(curl, CURLOPT_READDATA, attempt);
        curl_easy_setopt(curl, CURLOPT_SEEKFUNCTION, on_seek);
        curl_easy_setopt(curl, CURLOPT_SEEKDATA, attempt);
    }
    if (bundle->length > 0) {
        struct curl_blob blob = {bundle->bytes, bundle->length, CURL_BLOB_COPY};
        curl_easy_setopt(curl, CURLOPT_CAINFO_BLOB, &blob);
    }
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "firsthand/" FIRSTHAND_VERSION);
    curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, TRANSFER_BUFFER_BYTES);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_TIMEOUT_S);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, (long)SILENCE_TIMEOUT_S);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, attempt->failure);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, attempt);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, attempt->client);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
}

static const char *header_of(const struct attempt *attempt, const char *name)
{
    struct curl_header *header = NULL;
    bool found = curl_easy_header(attempt->curl, name, 0, CURLH_HEADER, -1, &header) == CURLHE_OK;
    return found ? header->value : "";
}

static void read_headers(const struct attempt *attempt)
{
    struct s3_response *response = attempt->response;
    curl_off_t length = -1;
    curl_easy_getinfo(attempt->curl, CURLINFO_RESPONSE_CODE, &response->status);
    curl_easy_getinfo(attempt->curl, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length);
    response->content_length = length;
    response->date = curl_getdate(header_of(attempt, "date"), NULL);
    TEXT_COPY(response->content_range, header_of(attempt, "content-range"));
    if (s3_version_is_valid(header_of(attempt, "etag")))
        TEXT_COPY(response->version, header_of(attempt, "etag"));
}

static int explain_transfer(const struct attempt *attempt, CURLcode outcome, struct err *e)
{
    const char *host = attempt->client->config->host;
    const char *cause = attempt->failure[0] ? attempt->failure : curl_easy_strerror(outcome);
    if (attempt->overflowed)
        return err_set(e, -EFBIG, "%s sent more than was asked for or allowed", host);
    bool lasting = outcome == CURLE_PEER_FAILED_VERIFICATION || outcome == CURLE_URL_MALFORMAT ||
                   outcome == CURLE_SSL_CACERT_BADFILE;
    return err_set(e, lasting ? -EPROTO : -EAGAIN, "reaching %s: %s", host, cause);
}

/* The reply to a HEAD has no body to name the cause, so the Date of any refusal is checked. */
static bool correct_skew(const struct attempt *attempt)
{
    const struct s3_response *response = attempt->response;
    int64_t skew_s = response->date - clock_wall_ms() / SECOND_MS;
    if (response->date < 0 || llabs(skew_s - attempt->skew_s) <= TOLERATED_SKEW_S)
        return false;
    attempt->client->skew_s = skew_s;
    log_warning("the S3 server's clock is %lld seconds %s this host's; signing by the server's",
                llabs(skew_s), skew_s < 0 ? "behind" : "ahead of");
    return true;
}

/* S3 refuses a signature with 403, and an expired token with 400. Other servers also use 401. */
static bool can_sign_better(const struct attempt *attempt)
{
    long status = attempt->response->status;
    return (status == 400 || status == 401 || status == 403) &&
           (correct_skew(attempt) ||
            s3_credentials_renew(&attempt->client->credentials, attempt->credentials_generation));
}

static bool may_pass(long status, const char *name)
{
    static const char *const names[] = {"RequestTimeout",   "RequestTimeTooSkewed",
                                        "OperationAborted", "IncompleteBody",
                                        "BadDigest",        "XAmzContentSHA256Mismatch"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (text_equal(name, names[i]))
            return true;
    }
    return (status >= 500 && status != 501) || status == 408 || status == 429 || status / 100 == 2;
}

static int code_for_refusal(long status, const char *name)
{
    if (status == 507 || strstr(name, "StorageFull") || strstr(name, "QuotaExceeded"))
        return -ENOSPC;
    if (may_pass(status, name))
        return -EAGAIN;
    if (status == 404 && (!*name || text_equal(name, "NoSuchKey")))
        return -ENOENT;
    if (status == 412 || status == 416)
        return -ESTALE;
    return status == 401 || status == 403 ? -EACCES : -EREMOTEIO;
}

static int explain_refusal(const struct attempt *attempt, const json_t *error, struct err *e)
{
    const char *name = xml_text(error, "Code"), *message = xml_text(error, "Message");
    long status = attempt->response->status;
    char said[384], shown[sizeof said];
    TEXT_FORMAT(said, " %s%s%s", name ? name : "", message ? ": " : "", message ? message : "");
    const char *region = header_of(attempt, "x-amz-bucket-region");
    if (*region && !text_equal(region, attempt->client->config->identity.region))
        TEXT_FORMAT(said, ": the bucket is in the region %s", region);
    int code = can_sign_better(attempt) ? -EAGAIN : code_for_refusal(status, name ? name : "");
    return err_set(e, code, "S3 answered %ld%s", status,
                   text_escape(shown, sizeof shown, said, said[1] ? strlen(said) : 0));
}

/* A 200 is not yet a success: S3 may send it first, and an error or nothing afterwards. */
static int judge(const struct attempt *attempt, struct err *e)
{
    const struct s3_request *request = attempt->request;
    struct s3_response *response = attempt->response;
    bool accepted = response->status / 100 == 2;
    if (buf_check(&response->body, e) < 0)
        return err_code(e);
    if (accepted && request->into && attempt->received != request->limit)
        return err_set(e, -EAGAIN, "S3 sent %zu of %zu bytes", attempt->received, request->limit);
    if (accepted && !request->result_name &&
        (text_equal(request->method, "GET") || response->body.length == 0))
        return 0;

    AUTO_JSON json_t *document = NULL;
    if (xml_parse(&response->body, &document, e) < 0 && accepted)
        return err_set(e, -EAGAIN, "S3 answered %ld, but %s", response->status, e->text);
    if (!accepted || xml_child(document, "Error"))
        return explain_refusal(attempt, xml_child(document, "Error"), e);
    if (request->result_name &&
        !(response->result = json_incref(xml_child(document, request->result_name))))
        return err_set(e, -EPROTO, "S3's answer is not a %s", request->result_name);
    return 0;
}

static int try_once(struct attempt *attempt, struct err *e)
{
    s3_response_free(attempt->response);
    attempt->skew_s = attempt->client->skew_s;
    attempt->curl = borrow_connection(attempt->client);
    if (!attempt->curl)
        return err_no_memory(e);
    if (address(attempt, e) < 0)
        return err_code(e);
    configure(attempt);
    CURLcode outcome = curl_easy_perform(attempt->curl);
    if (outcome != CURLE_OK)
        return explain_transfer(attempt, outcome, e);
    read_headers(attempt);
    return judge(attempt, e);
}

/* Sleeps half to all of the pause, so that hosts that failed together do not retry together. */
static void back_off(int64_t *pause_ms)
{
    uint16_t random;
    random_fill(&random, sizeof random);
    clock_sleep_ms(*pause_ms - random % (*pause_ms / 2));
    *pause_ms = *pause_ms * 2 < LONGEST_PAUSE_MS ? *pause_ms * 2 : LONGEST_PAUSE_MS;
}

int s3_send(struct s3_client *client, const struct s3_request *request,
            struct s3_response *response, struct err *e)
{
    struct s3_checksums checksums;
    if ((request->query && buf_check(request->query, e) < 0) ||
        s3_body_checksums(&request->body, &checksums, e) < 0)
        return err_code(e);
    int64_t deadline = 0, pause_ms = FIRST_PAUSE_MS;
    for (; !client->cancelled; back_off(&pause_ms)) {
        AUTO(attempt_end)
        struct attempt attempt = {
            .client = client, .request = request, .response = response, .checksums = &checksums};
        int result = try_once(&attempt, e);
        /* The deadline counts from the first failure, so a long transfer is retried too. */
        if (!deadline)
            deadline = clock_steady_ms() + client->config->timeout_ms;
        if (result != -EAGAIN || clock_steady_ms() >= deadline)
            return result;
    }
    return err_set(e, -ECANCELED, "the store is closing");
}
