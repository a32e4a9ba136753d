/* The installation itself: its keys, its hosts and its routes. */
#include "api/operator/operator.h"
#include "api/router.h"
#include "base/fields.h"
#include "base/log.h"
#include "cluster/nodes.h"
#include "project/projects.h"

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
    if (nodes_list(service, &rows, e) < 0)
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

static int list_routes(struct request *request, struct err *e)
{
    static const char *const access_words[] = {
        [ACCESS_WRITE] = "write",       [ACCESS_READ] = "read",       [ACCESS_PUBLIC] = "public",
        [ACCESS_OPERATOR] = "operator", [ACCESS_ADMIN] = "admin",     [ACCESS_MONITOR] = "monitor",
        [ACCESS_HOLDER] = "holder",     [ACCESS_VISITOR] = "visitor", [ACCESS_CONSOLE] = "console"};
    bool picked;
    if (request_query_flag(request, "picked", &picked, e) < 0)
        return err_code(e);
    json_t *routes = json_array();
    for (struct route_cursor at = {.apis = request_apis(request)}; route_cursor_next(&at);) {
        /* A method and a path do not name the route of an API that picks its own requests. */
        if (picked == ((*at.apis)->takes != NULL))
            json_array_append_new(routes, json_pack("{ss ss ss sb}", "method", at.route->method,
                                                    "pattern", at.route->pattern, "access",
                                                    access_words[at.route->access], "scoped",
                                                    at.route->scoped != NULL));
    }
    return reply_json(request, json_pack("{so}", "routes", routes), e);
}

/* This is the first step of a rotation on several hosts. */
static int stage_keys(struct request *request, struct err *e)
{
    char id[KEY_ID_SIZE];
    if (keyring_stage(request_service(request)->keyring, id, e) < 0)
        return err_code(e);
    log_info("the key %s is staged", id);
    return reply_json(request, json_pack("{ss}", "keyid", id), e);
}

const struct route operator_installation_routes[] = {
    {"POST", "/operator/keys/stage", stage_keys, ACCESS_OPERATOR, this_host, .ignores_body = true},
    {"POST", "/operator/keys/rotate", rotate_keys, ACCESS_OPERATOR, this_host,
     .ignores_body = true},
    {"GET", "/operator/routes", list_routes, ACCESS_OPERATOR, .runs_on = this_host},
    {"GET", "/operator/nodes", list_nodes, ACCESS_ADMIN, .runs_on = any_host},
    {"PATCH", "/operator/nodes/{node}", update_node, ACCESS_OPERATOR, .runs_on = any_host},
    {0},
};
