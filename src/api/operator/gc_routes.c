/* Collection and fsck, for the operator. */
#include "api/operator/operator.h"
#include "base/fields.h"
#include "gc/check.h"
#include "gc/collect.h"

static int run_collection(struct request *request, struct err *e)
{
    struct collection result;
    if (collect(request_service(request), &result, e) < 0)
        return err_code(e);
    return reply_json(request,
                      json_pack("{sI sI sI sI sI sI}", "freedBytes", result.freed_bytes,
                                "storedBytes", result.stored_bytes, "packsRemoved",
                                result.packs_removed, "packsRewritten", result.packs_rewritten,
                                "imagesRemoved", result.images_removed, "unlistedRecords",
                                result.unlisted_records),
                      e);
}

static int run_check(struct request *request, struct err *e)
{
    static const struct field fields[] = {
        {"rebuild", FIELD_FLAG, .required = false},
        {"dropMissing", FIELD_FLAG, .required = false},
        {0},
    };
    const json_t *body = request_body(request);
    const struct check_options options = {json_flag(body, "rebuild"),
                                          json_flag(body, "dropMissing")};
    json_t *report;
    if (fields_check(body, fields, NULL, e) < 0 ||
        check_everything(request_service(request), options, &report, e) < 0)
        return err_code(e);
    return reply_json(request, report, e);
}

const struct route operator_gc_routes[] = {
    {"POST", "/operator/gc", run_collection, ACCESS_OPERATOR, .runs_on = any_host,
     .ignores_body = true},
    {"POST", "/operator/fsck", run_check, ACCESS_OPERATOR, .runs_on = any_host},
    {0},
};
