/* Drives, by name or id. Vercel's clients reach them under two paths. */
#include "api/paging.h"
#include "api/vercel/objects.h"
#include "api/vercel/vercel.h"
#include "base/fields.h"
#include "base/text.h"
#include "catalog/drives.h"
#include "project/activity.h"
#include "sandbox/lists.h"

static int reply_drive(struct request *request, unsigned status, const struct drive_row *drive,
                       struct err *e)
{
    return reply_json_status(request, status, json_pack("{so}", "drive", drive_json(drive)), e);
}

static json_t *render_drive(const void *row)
{
    return drive_json(row);
}

static int read_order(const struct request *request, enum list_order *out, struct err *e)
{
    const char *sort = request_query(request, "sortBy");
    *out = text_equal(sort, "name")        ? BY_NAME
           : text_equal(sort, "updatedAt") ? BY_UPDATE
                                           : BY_CREATION;
    if (sort && *out == BY_CREATION && !text_equal(sort, "createdAt"))
        return err_bad_request(e, "`sortBy` must be createdAt, updatedAt or name");
    return 0;
}

static int list_drives(struct request *request, struct err *e)
{
    AUTO_LIST_REPLY struct list_reply list = {0};
    struct list_query query = {LIST_DRIVES, request_project(request),
                               .name_prefix = request_query(request, "namePrefix")};
    if (list_reply_begin(&list, request, "drives", render_drive, e) < 0 ||
        read_order(request, &query.order, e) < 0 ||
        list_visit(request_service(request), &query, &list.page, &list.next, e) < 0)
        return err_code(e);
    return list_reply_send(&list, request, e);
}

static int get_drive(struct request *request, struct err *e)
{
    struct drive_row drive = {0};
    if (drive_find(request_service(request), request_project(request),
                   request_param(request, "drive"), &drive, e) < 0)
        return err_code(e);
    return reply_drive(request, 200, &drive, e);
}

static int get_or_create(struct request *request, struct err *e)
{
    static const struct field fields[] = {
        {"projectId", FIELD_TEXT, .max = 255},
        {"region", FIELD_TEXT, .min = 1, .max = DRIVE_REGION_SIZE - 1},
        {"maxSizeBytes", FIELD_INTEGER, .min = DRIVE_MIN_SIZE, .max = DRIVE_MAX_SIZE},
        {0},
    };
    const json_t *body = request_body(request);
    const struct drive_spec spec = {request_param(request, "drive"), json_int(body, "maxSizeBytes"),
                                    json_text(body, "region")};
    struct drive_row drive = {0};
    if (fields_check(body, fields, NULL, e) < 0)
        return err_code(e);
    int made =
        drive_get_or_create(request_service(request), request_project(request), &spec, &drive, e);
    if (made < 0)
        return made;
    if (spec.region && !text_equal(spec.region, drive_region(&drive)))
        return err_refuse(e, -EEXIST, REFUSED_CONFLICT,
                          "drive %s exists in the region %s, which cannot change", drive.name,
                          drive_region(&drive));
    if (made)
        activity_note(request_service(request), drive.project_id, request_actor(request),
                      "drive.create", drive.name);
    return reply_drive(request, made ? 201 : 200, &drive, e);
}

static int fork_drive(struct request *request, struct err *e)
{
    static const struct field fields[] = {
        {"projectId", FIELD_TEXT, .max = 255},
        {"name", FIELD_TEXT, .min = 1, .max = 255, .required = true},
        {0},
    };
    struct drive_row fork = {0};
    if (fields_check(request_body(request), fields, NULL, e) < 0 ||
        drive_fork(request_service(request), request_project(request),
                   request_param(request, "drive"), json_text(request_body(request), "name"), &fork,
                   e) < 0)
        return err_code(e);
    request_set_object(request, fork.name);
    return reply_drive(request, 201, &fork, e);
}

static int delete_drive(struct request *request, struct err *e)
{
    struct drive_row drive = {0};
    if (drive_delete(request_service(request), request_project(request),
                     request_param(request, "drive"), &drive, e) < 0)
        return err_code(e);
    request_set_object(request, drive.name);
    return reply_drive(request, 200, &drive, e);
}

/* clang-format off */
#define DRIVE_ROUTES(path) \
    {"GET", path, list_drives, ACCESS_READ, .runs_on = any_host, .answers_head = true}, \
    {"GET", path "/{drive}", get_drive, ACCESS_READ, .runs_on = any_host, .answers_head = true}, \
    {"POST", path "/{drive}", get_or_create, ACCESS_WRITE, .runs_on = any_host}, \
    {"DELETE", path "/{drive}", delete_drive, ACCESS_WRITE, .runs_on = any_host, \
     .activity = "drive.delete"}, \
    {"POST", path "/{drive}/fork", fork_drive, ACCESS_WRITE, .runs_on = any_host, \
     .activity = "drive.fork"}

const struct route vercel_drive_routes[] = {
    DRIVE_ROUTES("/v1/drives"), DRIVE_ROUTES("/v2/sandboxes/drives"), {0}};
/* clang-format on */
