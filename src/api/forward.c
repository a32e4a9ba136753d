#include "api/forward.h"

#include <inttypes.h>
#include <openssl/crypto.h>
#include <string.h>

#include "api/exchange.h"
#include "api/relay.h"
#include "base/clock.h"
#include "base/hex.h"
#include "base/log.h"
#include "base/text.h"
#include "catalog/snapshots.h"
#include "cleanrun/plan.h"
#include "proxy/forward_relay.h"
#include "sandbox/sandboxes.h"
#include "sandbox/settings.h"

/* The header is "<MAC> <caller> <time> <origin>"; all but the MAC are its claims. */
#define AS_OPERATOR "operator "
#define AS_TENANT "tenant "
#define MAC_DIGITS (2 * HASH_BYTES)
#define HEADER_SIZE (MAC_DIGITS + 40 + ADDRESS_SIZE)

/* Only an operator's header stands in for a token, so only that one needs to expire. */
#define OPERATOR_HEADER_LIFETIME (15 * MINUTE_MS)

static int compute_mac(const struct request *request, const char *receiver, const char *claims,
                       char out[static HEX_SIZE(HASH_BYTES)], struct err *e)
{
    AUTO_BUF struct buf text = {0};
    uint8_t mac[HASH_BYTES];
    const char *token = request_header(request, "Authorization");
    buf_format(&text, "%s\n%s\n%s\n%s\n%s", receiver, claims, request_method(request),
               request_target(request), token ? token : "");
    if (buf_check(&text, e) < 0 || keyring_mac(request_service(request)->keyring, "forward",
                                               text.bytes, text.length, mac, e) < 0)
        return err_code(e);
    hex_encode(out, mac, sizeof mac);
    return 0;
}

static int make_header(const struct request *request, const char *receiver,
                       char out[static HEADER_SIZE], struct err *e)
{
    char claims[HEADER_SIZE], mac[HEX_SIZE(HASH_BYTES)];
    bool by_operator = request->server->options.audience == AUDIENCE_OPERATOR &&
                       !request_header(request, "Authorization");
    TEXT_FORMAT(claims, "%s%" PRId64 " %s", by_operator ? AS_OPERATOR : AS_TENANT, clock_wall_ms(),
                request_origin(request));
    if (compute_mac(request, receiver, claims, mac, e) < 0)
        return err_code(e);
    text_format(out, HEADER_SIZE, "%s %s", mac, claims);
    return 0;
}

static const char *claims_of(const struct request *request)
{
    const char *header = request_header(request, FORWARDED_HEADER);
    return header && strcspn(header, " ") == MAC_DIGITS && header[MAC_DIGITS]
               ? header + MAC_DIGITS + 1
               : "";
}

bool forward_speaks_for_operator(const struct request *request)
{
    return text_after(claims_of(request), AS_OPERATOR);
}

int forward_admit(struct request *request, struct err *e)
{
    const char *header = request_header(request, FORWARDED_HEADER), *claims = claims_of(request);
    char mac[HEX_SIZE(HASH_BYTES)];
    if (!header)
        return 0;
    if (compute_mac(request, request_service(request)->node, claims, mac, e) < 0)
        return err_code(e);
    if (!*claims || CRYPTO_memcmp(mac, header, MAC_DIGITS) != 0)
        return err_refuse(e, -EACCES, "forbidden",
                          "no host of this installation made that " FORWARDED_HEADER
                          " header for this host and request");
    const char *time = text_after(claims, AS_OPERATOR);
    if (time && llabs(strtoll(time, NULL, 10) - clock_wall_ms()) > OPERATOR_HEADER_LIFETIME)
        return err_refuse(e, -EACCES, "forbidden",
                          "two hosts' clocks differ by over 15 minutes; set them, or use a token");
    TEXT_COPY(request->origin, strrchr(claims, ' ') + 1);
    request->from_peer = true;
    return 0;
}

struct choice {
    struct destination destination;
    bool may_start_here; /* if that host cannot be reached, this one's own checks decide */
};

static int choose_for_session(const struct request *request, struct choice *out, struct err *e)
{
    char project[ID_SIZE];
    const char *ticket = request_query(request, "token");
    /* A shell's socket has no token but its ticket, which starts with the project's id. */
    if (request->match.route->access == ACCESS_PUBLIC && ticket)
        TEXT_FORMAT(project, "%.*s", (int)strcspn(ticket, "."), ticket);
    else
        TEXT_COPY(project, request_project(request));
    return placement_of_session(request_service(request), project,
                                request_param(request, "session"), &out->destination, e);
}

static int choose_for_sandbox(const struct request *request, struct choice *out, struct err *e)
{
    enum sandbox_need need = NEED_ITS_HOST;
    if (text_ends_with(request->match.route->pattern, "/fork"))
        need =
            json_flag(request_body(request), "live") ? NEED_ITS_HOST_OR_ROOM : NEED_ROOM_FOR_COPY;
    else if (text_equal(request_query(request, "resume"), "true"))
        need = NEED_ITS_HOST_OR_ROOM;
    out->may_start_here = need != NEED_ITS_HOST;
    if (need == NEED_ITS_HOST && text_equal(request_method(request), "GET"))
        return 0;
    return placement_of_sandbox(request_service(request), request_project(request),
                                request_param(request, "name"), need, &out->destination, e);
}

static int choose_for_creation(const struct request *request, struct choice *out, struct err *e)
{
    const json_t *body = request_body(request);
    const char *snapshot = json_text(json_object_get(body, "source"), "snapshotId");
    AUTO_JSON json_t *settings = NULL;
    if (settings_apply(NULL, body, FOR_CREATE, true, &settings, e) < 0)
        return 0; /* the handler says what is wrong with it */
    out->may_start_here = true;
    return placement_for_start(request_service(request), request_project(request),
                               snapshot ? snapshot : "", json_int(settings, "memory"),
                               &out->destination, e);
}

/* One disk that a guest's kernel wrote means that the work needs a host with VMs. */
static void prefer_guest_written(const struct request *request, const char *id, const char **chosen)
{
    AUTO(snapshot_row_clear) struct snapshot_row row = {0};
    struct err handlers_to_tell;
    if (id &&
        snapshot_find(request_service(request), request_project(request), id, &row,
                      &handlers_to_tell) == 0 &&
        (row.guest_written || !**chosen))
        *chosen = id;
}

/* 0 where the request starts no sandbox of its own choosing, or its handler will refuse it. */
static int64_t memory_wanted(const struct request *request)
{
    AUTO(sandbox_view_clear) struct sandbox_view source = {0};
    AUTO_JSON json_t *settings = NULL;
    AUTO_JSON json_t *change =
        json_pack("{sO*}", "resources", json_object_get(request_body(request), "resources"));
    const char *name = request_param(request, "name");
    struct err handlers_to_tell;
    if (!name && !text_equal(request->match.route->pattern, RUNS_PATH))
        return 0;
    if (name)
        sandbox_get(request_service(request), request_project(request), name, &source,
                    &handlers_to_tell);
    settings_apply(source.sandbox.settings, change, FOR_FORK, true, &settings, &handlers_to_tell);
    return json_int(settings, "memory");
}

/* For a clean run, an import, a reader, and a fork at a named snapshot. */
static int choose_for_snapshots(const struct request *request, struct choice *out, struct err *e)
{
    const json_t *body = request_body(request), *copies = json_object_get(body, "copyFrom");
    const char *snapshot = "";
    prefer_guest_written(request, json_text(body, "snapshotId"), &snapshot);
    prefer_guest_written(request, request_query(request, "snapshotId"), &snapshot);
    prefer_guest_written(request, request_param(request, "snapshot"), &snapshot);
    prefer_guest_written(request, request_query(request, "from"), &snapshot);
    for (size_t i = 0; i < json_array_size(copies) && i < PLAN_MAX_COPIES; i++)
        prefer_guest_written(request, json_text(json_array_get(copies, i), "snapshotId"),
                             &snapshot);
    out->may_start_here = true;
    return placement_for_start(request_service(request), request_project(request), snapshot,
                               memory_wanted(request), &out->destination, e);
}

static bool starts_from_snapshots(const struct request *request)
{
    static const char *const patterns[] = {RUNS_PATH, SNAPSHOT_IMPORT_PATH, SNAPSHOT_PATH "/file",
                                           SNAPSHOT_PATH "/archive", SNAPSHOT_PATH "/diff"};
    const char *pattern = request->match.route->pattern;
    for (size_t i = 0; i < COUNT_OF(patterns); i++) {
        if (text_equal(pattern, patterns[i]))
            return true;
    }
    return text_ends_with(pattern, "/fork") && json_text(request_body(request), "snapshotId");
}

static int choose(const struct request *request, struct choice *out, struct err *e)
{
    const struct route *route = request->match.route;
    if (text_equal(route->pattern, SESSION_PATH))
        return 0; /* only a row, which every host can read */
    if (text_after(route->pattern, SESSION_PATH))
        return choose_for_session(request, out, e);
    if (starts_from_snapshots(request))
        return choose_for_snapshots(request, out, e);
    if (text_after(route->pattern, "/v2/sandboxes/{name}"))
        return choose_for_sandbox(request, out, e);
    if (text_equal(route->activity, "sandbox.create"))
        return choose_for_creation(request, out, e);
    return 0;
}

int forward_if_elsewhere(struct request *request, struct err *e)
{
    struct choice choice = {0};
    char header[HEADER_SIZE];
    if (!db_is_shared(request_service(request)->db) || request->from_peer)
        return 0;
    if (choose(request, &choice, e) < 0)
        return err_code(e);
    if (!*choice.destination.node)
        return 0;
    if (make_header(request, choice.destination.node, header, e) < 0)
        return err_code(e);

    int result = forward_relay(request, &choice.destination, header, e);
    if (result == -EHOSTUNREACH) {
        log_warning("%s", e->text);
        if (choice.may_start_here)
            return 0;
        result = err_refuse(e, -EAGAIN, "unavailable", "this sandbox's host cannot be reached");
    }
    request->forwarded = true;
    return result < 0 ? result : 1;
}
