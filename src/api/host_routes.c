/* About the installation itself: health, keys, hosts and routes. */
#include "api/objects.h"
#include "api/router.h"
#include "base/fields.h"
#include "base/log.h"
#include "cluster/nodes.h"
#include "project/projects.h"

static int get_health(struct request *request, struct err *e)
{
    return reply_json(request, json_pack("{ss ss}", "status", "ok", "version", FIRSTHAND_VERSION),
                      e);
}

/*
 * Anyone may ask, and a check takes a connection to the database. So one check runs at a time, and
 * it answers for everyone who asked before it began.
 */
static int check_ready_in_turn(struct service *service, struct err *e)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static _Atomic uint64_t checks_begun;
    static struct err failure;
    static int result;
    uint64_t begun_before_us = checks_begun;
    LOCKED(&lock);
    if (checks_begun == begun_before_us) {
        checks_begun++;
        result = service_check_ready(service, &failure);
    }
    *e = failure;
    return result;
}

static int get_readiness(struct request *request, struct err *e)
{
    if (check_ready_in_turn(request_service(request), e) < 0)
        return err_code(e);
    return reply_json(request, json_pack("{ss}", "status", "ready"), e);
}

static int get_keys(struct request *request, struct err *e)
{
    return reply_json(request, keyring_public_keys(request_service(request)->keyring), e);
}

static int rotate_keys(struct request *request, struct err *e)
{
    struct service *service = request_service(request);
    size_t projects;
    if (projects_rotate_keys(service, &projects, e) < 0)
        return err_code(e);
    const char *key = keyring_current_key(service->keyring);
    log_info("the keys were rotated; the signing key is now %s", key);
    return reply_json(request, json_pack("{ss sI}", "keyid", key, "projects", (json_int_t)projects),
                      e);
}

static int list_routes(struct request *request, struct err *e)
{
    static const char *const access_words[] = {
        [ACCESS_WRITE] = "write",       [ACCESS_READ] = "read",   [ACCESS_PUBLIC] = "public",
        [ACCESS_OPERATOR] = "operator", [ACCESS_ADMIN] = "admin", [ACCESS_MONITOR] = "monitor"};
    json_t *routes = json_array();
    const struct route *route;
    for (size_t i = 0; (route = route_at(i)); i++)
        json_array_append_new(routes,
                              json_pack("{ss ss ss}", "method", route->method, "pattern",
                                        route->pattern, "access", access_words[route->access]));
    return reply_json(request, json_pack("{so}", "routes", routes), e);
}

static int node_json(struct service *service, const struct node_row *node, json_t **out,
                     struct err *e)
{
    struct node_load load;
    if (node_measure(service, node->id, &load, e) < 0)
        return err_code(e);
    const char *status = node->gone ? "gone" : node->draining ? "draining" : "ready";
    *out = json_pack("{ss ss ss ss sI sI sI sI sI}", "id", node->id, "address", node->address,
                     "runtime", node->runtime, "status", status, "sandboxes", load.sandboxes,
                     "maxSandboxes", node->max_sandboxes, "memory", load.memory_mb, "maxMemory",
                     node->max_memory_mb, "seenAt", node->seen_at);
    return *out ? 0 : err_no_memory(e);
}

static int list_nodes(struct request *request, struct err *e)
{
    struct service *service = request_service(request);
    AUTO_ROWS struct rows rows = {0};
    AUTO_JSON json_t *nodes = json_array();
    if (rows_select(service->db, &node_table, "ORDER BY address, id", NULL, &rows, e) < 0)
        return err_code(e);
    for (size_t i = 0; i < rows.count; i++) {
        json_t *node;
        if (node_json(service, rows_at(&rows, i), &node, e) < 0)
            return err_code(e);
        json_array_append_new(nodes, node);
    }
    return reply_json(request, json_pack("{sO ss}", "nodes", nodes, "self", service->node), e);
}

static int update_node(struct request *request, struct err *e)
{
    static const struct field fields[] = {{"draining", FIELD_FLAG, .required = true}, {0}};
    struct service *service = request_service(request);
    struct node_row row = {0};
    json_t *node;
    if (fields_check(request_body(request), fields, NULL, e) < 0 ||
        node_set_draining(service, request_param(request, "node"),
                          json_flag(request_body(request), "draining"), &row, e) < 0 ||
        node_json(service, &row, &node, e) < 0)
        return err_code(e);
    return reply_json(request, node, e);
}

static int refuse_drives(struct request *request, struct err *e)
{
    return err_refuse(e, -EINVAL, "unsupported",
                      "Firsthand does not support drives; fork a snapshot to share files");
}

#define DRIVE_ROUTES(path)                                                                         \
    {"GET", path, refuse_drives, .access = ACCESS_READ},                                           \
        {"GET", path "/{drive}", refuse_drives, .access = ACCESS_READ},                            \
        {"POST", path "/{drive}", refuse_drives, .access = ACCESS_READ},                           \
        {"DELETE", path "/{drive}", refuse_drives, .access = ACCESS_READ},                         \
    {                                                                                              \
        "POST", path "/{drive}/fork", refuse_drives, .access = ACCESS_READ                         \
    }

static const struct route host_routes[] = {
    {"GET", "/health", get_health, .access = ACCESS_PUBLIC, .answers_head = true},
    {"GET", "/ready", get_readiness, .access = ACCESS_PUBLIC, .answers_head = true},
    {"GET", "/v1/keys", get_keys, .access = ACCESS_PUBLIC, .answers_head = true},
    {"POST", "/operator/keys/rotate", rotate_keys, .access = ACCESS_OPERATOR, .ignores_body = true},
    {"GET", "/operator/routes", list_routes, .access = ACCESS_OPERATOR},
    {"GET", "/operator/nodes", list_nodes, .access = ACCESS_OPERATOR},
    {"PATCH", "/operator/nodes/{node}", update_node, .access = ACCESS_OPERATOR},
    DRIVE_ROUTES("/v1/drives"),
    DRIVE_ROUTES("/v2/sandboxes/drives"),
    {0},
};
REGISTER_ROUTES(host_routes);
