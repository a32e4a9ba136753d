/* A snapshot's ancestors or descendants, each with its siblings. */
#include "api/paging.h"
#include "api/vercel/objects.h"
#include "api/vercel/vercel.h"
#include "base/fields.h"
#include "base/text.h"
#include "catalog/snapshots.h"

enum { MAX_SIBLINGS = 10, MAX_STEPS = 50 };
/* This is roughly the memory that a full page of snapshots takes as parsed JSON. */
enum { TREE_BYTES = 2 << 20 };

static int node_json(struct request *request, const struct snapshot_row *snapshot, json_t **out,
                     struct err *e)
{
    AUTO_ROWS struct rows others = {0};
    if (snapshot_siblings(request_service(request), request_scope(request), snapshot,
                          MAX_SIBLINGS + 1, &others, e) < 0)
        return err_code(e);
    json_t *siblings = json_array();
    for (size_t i = 0; i < others.count && i < MAX_SIBLINGS; i++)
        json_array_append_new(siblings, snapshot_json(rows_at(&others, i)));
    char count[24];
    TEXT_FORMAT(count, "%zu%s", json_array_size(siblings) + 1,
                others.count > MAX_SIBLINGS ? "+" : "");
    *out = json_pack("{so so ss}", "snapshot", snapshot_json(snapshot), "siblings", siblings,
                     "count", count);
    return *out ? 0 : err_no_memory(e);
}

static int walk_tree(struct request *request, struct err *e)
{
    struct service *service = request_service(request);
    const char *anchor_id = request_query(request, "snapshotId");
    AUTO(snapshot_row_clear) struct snapshot_row at = {0};
    AUTO_JSON json_t *anchor = NULL;
    AUTO_JSON json_t *nodes = json_array();
    struct page_request wanted;
    if (!anchor_id)
        return err_bad_request(e, "`snapshotId` is required");
    if (paging_read(request, &wanted, e) < 0 || reply_reserve(request, TREE_BYTES, e) < 0 ||
        request_check_snapshot(request, anchor_id, e) < 0 ||
        snapshot_find(service, request_project(request), anchor_id, &at, e) < 0 ||
        node_json(request, &at, &anchor, e) < 0)
        return err_code(e);

    char last_shown[ID_SIZE] = "";
    size_t limit = wanted.limit < MAX_STEPS ? (size_t)wanted.limit : MAX_STEPS;
    int more;
    while ((more = snapshot_step(service, request_scope(request), &at, wanted.ascending, e)) > 0 &&
           json_array_size(nodes) < limit) {
        json_t *node;
        if (node_json(request, &at, &node, e) < 0)
            return err_code(e);
        if (json_array_append_new(nodes, node) < 0)
            return err_no_memory(e);
        TEXT_COPY(last_shown, at.id);
    }
    if (more < 0)
        return more;
    return reply_json(request,
                      json_pack("{sO sO so}", "snapshots", nodes, "anchor", anchor, "pagination",
                                pagination_json(json_array_size(nodes), more ? last_shown : "")),
                      e);
}

const struct route vercel_snapshot_tree_routes[] = {
    {"GET", "/v2/sandboxes/snapshots/tree", walk_tree, ACCESS_READ, .runs_on = any_host,
     .scoped = handler_keeps_scope},
    {0},
};
