/*
 * The files of a template's copies. They go to the host of the template's waiting builds.
 *
 * A client sends them with no key, so the URL is the authority: it has a MAC of the project, the
 * host, the files' name and the time until which it may be used.
 */
#include <inttypes.h>
#include <openssl/crypto.h>
#include <string.h>

#include "api/authentication.h"
#include "api/e2b/e2b.h"
#include "api/e2b/replies.h"
#include "api/e2b/templates.h"
#include "base/hex.h"
#include "base/text.h"
#include "base/units.h"
#include "build/scratch.h"
#include "catalog/builds.h"
#include "catalog/uploads.h"
#include "project/projects.h"

#define PREFIX "/template-uploads/"
#define SIGNATURE_SIZE HEX_SIZE(HASH_BYTES)
/* The project's quota is the real limit. */
#define BODY_LIMIT (4 * TIB)

struct grant {
    const char *project, *node, *name;
    int64_t expires;
};

static int sign(struct service *service, const struct grant *grant, char out[static SIGNATURE_SIZE],
                struct err *e)
{
    uint8_t mac[HASH_BYTES];
    AUTO_BUF struct buf text = {0};
    buf_format(&text, "%s%c%s%c%s%c%" PRId64, grant->project, 0, grant->node, 0, grant->name, 0,
               grant->expires);
    if (buf_check(&text, e) < 0 ||
        keyring_mac(service->keyring, "e2b-upload", text.bytes, text.length, mac, e) < 0)
        return err_code(e);
    hex_encode(out, mac, sizeof mac);
    return 0;
}

static int find_waiting(const struct request *request, struct build_row *out, struct err *e)
{
    const char *name = request_param(request, "template");
    int found =
        !e2b_reference_split(name, &(struct e2b_reference){0})
            ? 0
            : builds_find_waiting(request_service(request), request_project(request), name, out, e);
    return found ? found : err_not_found(e, "the template has no build that waits for files");
}

static int offer_upload(struct request *request, struct err *e)
{
    struct service *service = request_service(request);
    AUTO(build_row_clear) struct build_row build = {0};
    AUTO_UPLOAD struct upload upload = {.fd = -1};
    char signature[SIGNATURE_SIZE];
    const struct grant grant = {request_project(request), service->node,
                                request_param(request, "hash"), clock_wall_ms() + BUILD_MAX_WAIT};
    if (find_waiting(request, &build, e) < 0)
        return err_code(e);
    int present = upload_open(service, grant.project, grant.name, &upload, e);
    if (present < 0 || sign(service, &grant, signature, e) < 0)
        return err_code(e);
    json_t *url = json_sprintf("%s" PREFIX "%s/%s/%s?expires=%" PRId64 "&signature=%s",
                               request_origin(request), grant.project, grant.node, grant.name,
                               grant.expires, signature);
    return reply_json_status(request, 201, json_pack("{sb so}", "present", present, "url", url), e);
}

static int host_of_waiting(const struct request *request, struct host_choice *out, struct err *e)
{
    AUTO(build_row_clear) struct build_row build = {0};
    if (find_waiting(request, &build, e) < 0)
        return e->reason ? 0 : err_code(e);
    return placement_of_node(request_service(request), build.node_id, &out->destination, e);
}

const struct route e2b_upload_routes[] = {
    {"GET", "/templates/{template}/files/{hash}", offer_upload, ACCESS_WRITE,
     .runs_on = host_of_waiting},
    {0},
};

static int keep_upload(void *scratch, struct request *request, struct err *e)
{
    struct scratch_file file;
    if (scratch_end_file(scratch, &file, e) < 0)
        return err_code(e);
    struct upload upload = {((struct scratch *)scratch)->fd, .size = file.size};
    memcpy(upload.digest, file.digest, sizeof upload.digest);
    if (upload_keep(request_service(request), request_project(request),
                    request_param(request, "hash"), &upload, e) < 0)
        return err_code(e);
    return e2b_reply_empty(request, 200, e);
}

/* The scratch file comes first, so that its functions can take this. */
struct arriving {
    struct scratch scratch;
    struct project_row project;
};

static void arriving_close(void *state)
{
    struct arriving *arriving = state;
    scratch_close(&arriving->scratch);
    project_row_clear(&arriving->project);
    free(arriving);
}
DEFINE_DROP(struct arriving *, arriving_close)

static int receive_upload(struct request *request, struct err *e)
{
    struct service *service = request_service(request);
    AUTO(arriving_close_drop) struct arriving *arriving = calloc(1, sizeof *arriving);
    struct tenant *tenant;
    if (!arriving)
        return err_no_memory(e);
    if (project_find(service, request_project(request), &arriving->project, e) < 0 ||
        tenant_get(service, &arriving->project, &tenant, e) < 0 ||
        scratch_open(&arriving->scratch, service, &arriving->project, tenant, e) < 0)
        return err_code(e);
    const struct body_sink sink = {TAKE(arriving), scratch_write, keep_upload, arriving_close};
    return request_receive(request, sink, BODY_LIMIT, e);
}

static int host_in_url(const struct request *request, struct host_choice *out, struct err *e)
{
    return placement_of_node(request_service(request), request_param(request, "node"),
                             &out->destination, e);
}

static bool takes(const struct request *request)
{
    return text_after(request_target(request), PREFIX) != NULL;
}

static int authenticate(struct request *request, enum access access, struct err *e)
{
    const char *given = request_query(request, "signature");
    char signature[SIGNATURE_SIZE];
    struct grant grant = {request_param(request, "project"), request_param(request, "node"),
                          .name = request_param(request, "hash")};
    if (e2b_query_number(request, "expires", INT64_MAX, &grant.expires, e) < 0 ||
        sign(request_service(request), &grant, signature, e) < 0)
        return err_code(e);
    if (!given || strlen(given) != strlen(signature) ||
        CRYPTO_memcmp(given, signature, sizeof signature) != 0)
        return err_refuse(e, -EPERM, REFUSED_UNAUTHORIZED, "the URL's signature is wrong");
    if (grant.expires < clock_wall_ms())
        return err_refuse(e, -EPERM, REFUSED_UNAUTHORIZED, "the URL has expired");
    return authenticate_holder(request, grant.project, e);
}

static const struct route signed_routes[] = {
    {"PUT", PREFIX "{project}/{node}/{hash}", receive_upload, ACCESS_HOLDER, .runs_on = host_in_url,
     .streams_body = true},
    {0},
};

const struct api e2b_upload_api = {.tables = (const struct route *const[]){signed_routes, NULL},
                                   .accesses = MAY(ACCESS_HOLDER),
                                   .authenticate = authenticate,
                                   .describe_error = e2b_describe_error,
                                   .reply_error = e2b_reply_error,
                                   .takes = takes};
